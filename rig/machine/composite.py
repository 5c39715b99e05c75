"""One `Machine` composed of links, DAQ channels and manual signals, in any combination."""

import contextlib
from collections.abc import Iterator, Mapping
from math import inf, isnan, nan

import numpy as np

from acquisition.daq.interface import Counts
from acquisition.recording import Track
from rig.clock import Clock
from rig.machine.interface import CommandRefusedError, LinkError, MachineError, Operator, Reading
from rig.machine.link import Link, PolledLink
from rig.machine.manual import ManualSignal
from rig.settings import Settings
from rig.settings.links import ARM_WATCHDOG, FEED_WATCHDOG, FLAGS, LIFE, RELEASE_COMMANDS, STOP_COMMANDS

_DAQ_MAX_AGE_S = 1.0
_DAQ_MEAN_S = 0.02
_NO_NAMES = frozenset[str]()
_STOP_FLAG_AXES = {"retracted": "load", "supply_shut": "pressure"}


class CompositeMachine:
    def __init__(
        self, settings: Settings, links: Mapping[str, Link], clock: Clock, operator: Operator | None
    ) -> None:
        specs = settings.signals
        self._settings, self._clock = settings, clock
        self._links = {
            name: PolledLink(name, link, settings.links[name].read, clock) for name, link in links.items()
        }
        self._axis_links = {
            name: self._links[axis.link] for name, axis in settings.axes.items() if not axis.is_manual
        }
        self._manual = {name: ManualSignal(spec, operator) for name, spec in specs.items() if spec.is_manual}
        self._sources = []  # Each link with a zero age by name, and whether all its values are taken.
        for link in self._links.values():
            names = dict.fromkeys(self._list_sourced_names(link), 0.0)
            self._sources.append((link, names, link.state.values.keys() <= {*names, LIFE}))
        self._unread = dict.fromkeys(specs, nan)
        self._channels = {
            name: (spec.channel, settings.get_channel_conversion(name))
            for name, spec in specs.items()
            if spec.channel
        }
        self._daq_values: dict[str, float] = {}
        self._daq_read_at_s = -inf
        self._latched: set[str] = set()  # Load and speed, whose non-zero setpoints are then withheld.
        self._watchdogs = [link for link in self._links.values() if FEED_WATCHDOG in link.link.commands]
        self.identity = "; ".join(f"{name}: {link.identity}" for name, link in links.items()) or "set by hand"
        self.simulated = any("SIMULATED" in link.identity.upper() for link in links.values())
        self.manual_axes = frozenset(self._manual) & frozenset(settings.axes)
        self.has_watchdog = bool(self._watchdogs)

    @property
    def late_write_possible(self) -> bool:
        for link in self._links.values():  # noqa: SIM110 (each cycle calls this, and `any` is slower)
            if link.link.late_write_possible:
                return True
        return False

    def poll_sensors_in_background(self) -> None:
        """Move the links that have no commands off the caller's thread. This needs a real clock."""
        for link in self._links.values():
            if not link.link.commands:
                link.poll_in_background()

    def read(self) -> Reading:
        values, ages_s, errors = self._poll_links()
        pop = values.pop
        retracted, supply_shut = pop("retracted", nan), pop("supply_shut", nan)
        local, emergency_stop, tripped = pop("local", 0), pop("emergency_stop", 0), pop("watchdog_tripped", 0)
        machine_load_n = values["load"]
        is_retracted = None if isnan(retracted) else bool(retracted)
        is_shut = None if isnan(supply_shut) else bool(supply_shut)
        typed = waiting = _NO_NAMES
        if self._manual or self._channels:
            typed = self._merge_other_sources(values, ages_s, errors)
            waiting = frozenset(name for name, manual in self._manual.items() if manual.is_waiting)
            is_retracted = self._manual["load"].is_stopped if "load" in self._manual else is_retracted
            is_shut = self._manual["pressure"].is_stopped if "pressure" in self._manual else is_shut
        return Reading(
            values,
            ages_s,
            errors,
            machine_load_n,
            is_retracted,
            is_shut,
            local == 1,
            emergency_stop == 1,
            tripped == 1,
            typed,
            waiting,
        )

    def observe_samples(self, track: Track, counts: Counts) -> None:
        if not self._channels or not counts.size:
            return
        newest = counts[:, -max(round(_DAQ_MEAN_S * track.rate_hz), 1) :]
        for name, (channel, conversion) in self._channels.items():
            mean = track.get_channel(channel).apply_scale(newest[track.names.index(channel)]).mean()
            self._daq_values[name] = conversion.to_si(float(mean))
        self._daq_read_at_s = self._clock.get_time_s()

    def send_setpoint(self, axis: str, value: float) -> None:
        if axis in self._manual:
            self._manual[axis].request_setpoint(value)
        elif not (value and axis in self._latched):
            self._axis_links[axis].write(f"set_{axis}", value)

    def request_entry(self, name: str) -> None:
        self._manual[name].request_entry()

    def retract_tire(self) -> None:
        self._stop_axis("load")

    def brake_drum(self) -> None:
        self._stop_axis("speed")

    def shut_air(self) -> None:
        self._stop_axis("pressure")

    def release_axis(self, axis: str) -> None:
        if axis in self._manual:
            self._manual[axis].release_latch()
            return
        link, command = self._axis_links[axis], RELEASE_COMMANDS.get(axis, "")
        if command in link.link.commands:
            # A PLC keeps its last setpoint through a stop, and would return to it on release.
            neutral = self._read_pressure_setpoint(link) if axis == "pressure" else 0.0
            try:
                link.write(f"set_{axis}", neutral)
            except CommandRefusedError:  # Some machines refuse any setpoint while latched.
                link.write(command)
                link.write(f"set_{axis}", neutral)
            else:
                link.write(command)
        self._latched.discard(axis)

    def arm_watchdog(self, timeout_s: float) -> None:
        self._write_watchdogs(ARM_WATCHDOG, timeout_s)

    def feed_watchdog(self) -> None:
        self._write_watchdogs(FEED_WATCHDOG, 0.0)

    def close(self) -> None:
        for link in self._links.values():
            link.close()

    def _list_sourced_names(self, link: PolledLink) -> Iterator[str]:
        """Yield the signals and flags that are taken from `link`. Temperature and flags may have several."""
        specs = self._settings.signals
        for name in link.state.values:
            if name in _STOP_FLAG_AXES:
                axis_link = self._axis_links.get(_STOP_FLAG_AXES[name])
                if axis_link and (axis_link is link or name not in axis_link.state.values):
                    yield name
            elif name in (*FLAGS, "temperature") or (name in specs and specs[name].link == link.name):
                yield name

    def _poll_links(self) -> tuple[dict[str, float], dict[str, float], dict[str, str]]:
        """Return values, ages and errors. Of several sources, the highest value and age are taken."""
        for link in self._links.values():
            link.update()
        now_s, values = self._clock.get_time_s(), self._unread.copy()
        ages_s: dict[str, float] = {}
        errors: dict[str, str] = {}
        for link, names, is_whole in self._sources:
            link_values, alive_at_s, valid_at_s, link_errors = link.state
            link_ages_s = dict.fromkeys(names, now_s - alive_at_s) if now_s > alive_at_s else names.copy()
            if link_errors:
                for name in link_errors.keys() & names:
                    errors[name] = link_errors[name]
                    link_ages_s[name] = now_s - valid_at_s.get(name, alive_at_s)
            if ages_s:
                link_values = dict(link_values)
                for name in ages_s.keys() & names:
                    link_values[name] = float(np.fmax(link_values[name], values[name]))
                    link_ages_s[name] = max(link_ages_s[name], ages_s[name])
            values.update(link_values if is_whole else {name: link_values[name] for name in names})
            ages_s = ages_s | link_ages_s if ages_s else link_ages_s
        values.pop(LIFE, None)
        return values, ages_s, errors

    def _merge_other_sources(
        self, values: dict[str, float], ages_s: dict[str, float], errors: dict[str, str]
    ) -> frozenset[str]:
        """Put DAQ and manual values into the arguments, and return the names whose value is manual."""
        daq_age_s = self._clock.get_time_s() - self._daq_read_at_s
        measured = self._daq_values if daq_age_s <= _DAQ_MAX_AGE_S else {}
        typed = {name: manual.value for name, manual in self._manual.items() if name not in measured}
        for name, value in self._daq_values.items():
            if measured:  # The link's age still counts, since the axis is commanded through it.
                values[name], ages_s[name] = value, max(daq_age_s, ages_s.get(name, 0.0))
            elif name not in ages_s and not (name in typed and self._manual[name].is_stopped):
                # An entered value does not replace a lost sensor, unless it confirms a stop.
                values[name], ages_s[name] = value, daq_age_s
                errors[name] = f"The DAQ gives no samples of {name}."
        values.update(typed)
        for name in values:
            ages_s.setdefault(name, 0.0)
        return frozenset(typed)

    def _read_pressure_setpoint(self, link: PolledLink) -> float:
        """Return the setpoint that keeps the pressure as it is."""
        if isnan(link.state.values["pressure"]):
            link.update()
        if isnan(pressure_pa := link.state.values["pressure"]):
            raise LinkError(link.state.errors["pressure"])
        return min(max(pressure_pa, 0.0), self._settings.axes["pressure"].max.value)

    def _stop_axis(self, axis: str) -> None:
        if axis in self._manual:
            self._manual[axis].stop()
            return
        link, command = self._axis_links[axis], STOP_COMMANDS[axis]
        if axis == "pressure":  # A setpoint of zero would vent the tire.
            if command not in link.link.commands:
                raise CommandRefusedError(
                    f"Link {link.name} has no shut_air command. Shut the air supply by hand."
                )
            link.write(command)
            return
        self._latched.add(axis)
        if command not in link.link.commands:
            link.write(f"set_{axis}", 0.0)
            return
        try:
            link.write(command)
        except CommandRefusedError:
            self._try_zero_setpoint(axis)
            raise
        self._try_zero_setpoint(axis)  # So that a late release moves nothing.

    def _try_zero_setpoint(self, axis: str) -> None:
        with contextlib.suppress(MachineError):
            self.send_setpoint(axis, 0.0)

    def _write_watchdogs(self, command: str, value: float) -> None:
        """Write to every link that has a watchdog, even if one fails."""
        failures = []
        for link in self._watchdogs:
            # Feeding a link that does not reply would add its timeout to every cycle.
            if command in link.link.commands and (link.is_reachable or command != FEED_WATCHDOG):
                try:
                    link.write(command, value)
                except MachineError as error:
                    failures.append(error)
        if failures:
            raise type(failures[0])(" ".join(map(str, failures)))
