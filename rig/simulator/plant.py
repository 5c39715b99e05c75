"""The simulated drum machine's controller: commands, latches, a watchdog, faults and instruments."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from math import ceil, inf, isfinite, sin, tau
from typing import NamedTuple

import numpy as np

from acquisition.errors import RefusedError
from acquisition.signals import BUILT_IN_SIGNALS
from rig.clock import Clock
from rig.machine.interface import CommandRefusedError
from rig.settings import Settings
from rig.settings.links import ARM_WATCHDOG, FEED_WATCHDOG, RELEASE_COMMANDS, STOP_COMMANDS
from rig.settings.validation_errors import suggest_nearest
from rig.simulator.dynamics import Dynamics, get_full_scales
from rig.simulator.faults import Fault, find_active_faults
from rig.simulator.gauges import Gauge, GaugeSampler
from rig.simulator.motion import STEP_S
from rig.simulator.scene import Scene

IDENTITY = "tirerig,SIMULATED drum machine,0,1"
HISTORY_S = 60

_STOPPED_AXES = {command: axis for axis, command in STOP_COMMANDS.items()}
_WATCHDOG_COMMANDS = (FEED_WATCHDOG, ARM_WATCHDOG)
_HISTORY_STEP_COUNT = round(HISTORY_S / STEP_S) + 2
_FIXED_WATCHDOG_S = 2.0  # Of a machine that has feed_watchdog but no arm_watchdog.
_DEFAULT_WRITE_DELAY_S = 5.0
_NOISE_SD = (3.0, 100.0, 0.005)  # Of load, pressure and speed.
_PSI_PA = 6894.757


class State(NamedTuple):
    """The true state, without noise or run-out."""

    time_s: float
    load_n: float
    pressure_pa: float
    speed_m_s: float
    temperature_k: float
    travel_m: float
    supply_shut: bool
    signals: Mapping[str, float]  # The custom axes and signals.

    @property
    def at_rest(self) -> bool:
        return self.travel_m < 0 and abs(self.speed_m_s) < 0.01


class Plant:
    """Every access, from any thread, first advances the plant to the clock's time."""

    def __init__(
        self, scene: Scene, clock: Clock, settings: Settings, gauges: Mapping[str, Gauge] | None = None
    ) -> None:
        self.scene, self.settings = scene, settings
        self.watchers: list[Callable[[State], None]] = []  # Each is called at every step.
        self.events: deque[tuple[float, str]] = deque(maxlen=1000)  # Stops, releases and watchdog trips.
        self.analog_outputs: deque[tuple[float, str, float]] = deque(maxlen=10_000)  # Time, output, volts.
        self._clock = clock
        self._lock = threading.RLock()
        self._noise = _generate_noise(scene.seed)
        self._step = 0
        self._dynamics = dynamics = Dynamics(settings, scene.tire)
        self._full_scales = get_full_scales(dynamics.ranges, settings)
        commands = {command for link in settings.links.values() for command in link.write}
        self._releasable = {axis for axis, command in RELEASE_COMMANDS.items() if command in commands}
        dynamics.latched.update(STOP_COMMANDS)
        self._has_fixed_watchdog = ARM_WATCHDOG not in commands
        self._watchdog_s = _FIXED_WATCHDOG_S if self._has_fixed_watchdog else 0.0
        self._watchdog_due_s, self._is_tripped = inf, False
        self._faults: dict[str, Fault] = {}
        self._next_event_s = 0.0  # When a fault next begins or ends, or a late write is delivered.
        self._consumed_faults: set[Fault] = set()  # Those that act once, and have acted.
        self._late_writes: list[tuple[float, str, float]] = []
        self._gauges = dict(gauges or {})
        self._samplers: dict[str, GaugeSampler] = {}
        self._measured: dict[str, float] = {}
        first_row = dynamics.turns, 0.0, 0.0, dynamics.pressure_pa, 0.0, dynamics.temperature_k
        self._history: list[tuple[float, ...]] = [(*first_row, *dynamics.custom_values.values())]
        for name in self._gauges:
            self._check_signal_name(name, self._full_scales, "gauges")
        for fault in scene.faults:
            self._check_fault(fault)

    @property
    def state(self) -> State:
        with self._lock:
            self._advance_to_now()
            return self._get_state()

    def is_latched(self, axis: str) -> bool:
        with self._lock:
            self._advance_to_now()
            return axis in self._dynamics.latched

    def has_fault(self, kind: str) -> bool:
        """Whether a fault of this kind is active now."""
        faults = self.scene.faults
        return bool(faults) and kind in find_active_faults(faults, self._clock.get_time_s())

    def inject_fault(self, fault: str) -> None:
        """Begin a fault now, or at `KIND@TIME`."""
        with self._lock:
            now_s = self._advance_to_now()
            parsed = Fault.from_text(fault if "@" in fault else f"{fault}@{now_s:f}s")
            self._check_fault(parsed)
            self.scene.faults.append(parsed)
            self._next_event_s = 0.0

    def mount_surface(self, surface: str) -> None:
        """Put a surface on the drum: dry, wet or rough."""
        self.scene.mount_surface(surface, self._clock.get_time_s())

    def strike_obstacle(self, obstacle: str) -> None:
        """Run over one cleat or pothole now."""
        self.scene.add_obstacle(obstacle, self._clock.get_time_s(), self.state.speed_m_s)

    def read_values(self, names: Iterable[str] | None = None) -> dict[str, float]:
        """Return these signals and flags, or all, as the machine's instruments give them, in SI."""
        with self._lock:
            self._advance_to_now()
            if "frozen" not in self._faults or not self._measured:
                self._measured = self._measure_all()
            measured = self._measured
            values = measured.copy() if names is None else {name: measured[name] for name in names}
            for name in self._samplers.keys() & values.keys() if self._samplers else ():
                values[name] = self._samplers[name].take_reading(values[name], self._clock.get_time_s())
                if self._consume_fault(f"outlier:{name}"):
                    values[name] += self._full_scales[name]
            return values

    def execute_command(self, command: str, value: float = 0.0) -> None:
        """Execute a command. Stops are executed even in local mode."""
        with self._lock:
            self._apply_command(command, value, self._advance_to_now())

    def delay_command(self, command: str, value: float) -> bool:
        """If a `late-write` fault captures this command, schedule its delivery and return True."""
        with self._lock:
            now_s, is_motion = self._advance_to_now(), command.startswith(("set_", "release_"))
            if not (is_motion and (fault := self._consume_fault("late-write"))):
                return False
            due_s = fault.end_s if isfinite(fault.end_s) else now_s + _DEFAULT_WRITE_DELAY_S
            self._late_writes.append((due_s, command, value))
            self._next_event_s = 0.0
            return True

    def set_directly(self, axis: str, value: float, *, is_immediate: bool = False) -> None:
        """Unlatch an axis and set it without a link, as a person at the machine's panel does."""
        with self._lock:
            self._advance_to_now()
            self._dynamics.latched.discard(axis)
            self._dynamics.setpoints[axis] = value
            if is_immediate:
                self._dynamics.jump_to(axis, value)

    def get_history(self, from_s: float, to_s: float) -> tuple[int, list[tuple[float, ...]]]:
        """Return the first step and the rows (see `advance_step`) of an interval of the last minute."""
        with self._lock:
            self._advance_to_now()
            oldest_step = self._step - len(self._history) + 1
            first_step = max(int(from_s / STEP_S) - 1, oldest_step)
            return first_step, self._history[first_step - oldest_step : int(to_s / STEP_S) + 2 - oldest_step]

    def _check_fault(self, fault: Fault) -> None:
        kind, _, name = fault.kind.partition(":")
        if name:
            custom_axes = [axis for axis in self.settings.axes if axis not in BUILT_IN_SIGNALS]
            names = {"drift": list(self._dynamics.custom_values), "jam": custom_axes}
            self._check_signal_name(name, names.get(kind, list(self._full_scales)), f"The fault {kind}")

    @staticmethod
    def _check_signal_name(name: str, valid_names: Iterable[str], subject: str) -> None:
        if name not in valid_names:
            raise RefusedError(
                f"{subject} cannot apply to {name!r}. {suggest_nearest(name, valid_names)}".strip()
            )

    def _consume_fault(self, kind: str) -> Fault | None:
        fault = self._faults.get(kind)
        if not fault or fault in self._consumed_faults:
            return None
        self._consumed_faults.add(fault)
        return fault

    def _apply_command(self, command: str, value: float, time_s: float) -> None:
        if command in _WATCHDOG_COMMANDS:
            if command == ARM_WATCHDOG:
                self._watchdog_s, self._is_tripped = value, False
            self._watchdog_due_s = time_s + self._watchdog_s if self._watchdog_s > 0 else inf
        elif command in _STOPPED_AXES:
            self._dynamics.latched.add(_STOPPED_AXES[command])
            self._dynamics.is_reversing &= command != "brake"
            self.events.append((time_s, command))
        elif "local" in self._faults:
            raise CommandRefusedError("the machine is in local mode")
        elif command.startswith("set_"):
            self._accept_setpoint(command.removeprefix("set_"), value)
        else:
            self._release_axis(command.removeprefix("release_"), time_s)

    def _accept_setpoint(self, axis: str, value: float) -> None:
        dynamics = self._dynamics
        low, high = dynamics.ranges[axis]
        if not low - 1e-6 * (high - low) <= value <= high + 1e-6 * (high - low):
            raise CommandRefusedError(f"that {axis} is out of the machine's range")
        if axis in dynamics.latched:
            # A machine without a release command moves again at the next setpoint.
            if axis in self._releasable or not value or "emergency-stop" in self._faults:
                return
            dynamics.latched.remove(axis)
            self._is_tripped &= not self._has_fixed_watchdog
        dynamics.setpoints[axis] = value

    def _release_axis(self, axis: str, time_s: float) -> None:
        dynamics = self._dynamics
        if "emergency-stop" in self._faults:
            raise CommandRefusedError("the emergency stop is pressed")
        self._is_tripped &= not self._has_fixed_watchdog
        if axis in dynamics.latched:
            dynamics.latched.remove(axis)
            dynamics.setpoints[axis] = dynamics.pressure_pa if axis == "pressure" else 0.0
            self.events.append((time_s, RELEASE_COMMANDS[axis]))

    def _get_state(self) -> State:
        dynamics = self._dynamics
        return State(
            self._step * STEP_S,
            dynamics.load_n,
            dynamics.pressure_pa,
            dynamics.speed_m_s,
            dynamics.temperature_k,
            dynamics.travel_m,
            "pressure" in dynamics.latched,
            dynamics.custom_values,
        )

    def _measure_all(self) -> dict[str, float]:
        dynamics, (load_noise, pressure_noise, speed_noise) = self._dynamics, next(self._noise)
        angle, run_out_n = tau * dynamics.turns, self.scene.tire.run_out_n
        if 0.1 * dynamics.load_n < run_out_n:
            run_out_n = 0.1 * dynamics.load_n
        measured = {
            "load": dynamics.load_n + run_out_n * (sin(angle) + 0.3 * sin(2.0 * angle)) + load_noise,
            "pressure": dynamics.pressure_pa + pressure_noise,
            "speed": dynamics.speed_m_s and dynamics.speed_m_s + speed_noise,
            "temperature": dynamics.temperature_k,
            "travel": dynamics.travel_m,
            "life": self._step % 32768,
            "retracted": dynamics.travel_m < -0.002,
            "supply_shut": "pressure" in dynamics.latched,
            "local": "local" in self._faults,
            "emergency_stop": "emergency-stop" in self._faults,
            "watchdog_tripped": self._is_tripped,
        }
        return measured | dynamics.custom_values if dynamics.custom_values else measured

    def _advance_to_now(self) -> float:
        """Return the clock's time."""
        end_step = ceil((now_s := self._clock.get_time_s()) / STEP_S - 1e-6)
        if end_step <= self._step:
            if not self._step and self._next_event_s <= 0:  # Faults at 0 s apply to the first reading.
                self._process_events(0.0)
            return now_s
        dynamics, history = self._dynamics, self._history
        while self._step < end_step:
            time_s = self._step * STEP_S
            if time_s >= self._next_event_s:
                self._process_events(time_s)
            if time_s > self._watchdog_due_s:
                self._expire_watchdog(time_s)
            if "emergency-stop" in self._faults:
                dynamics.latched.update(STOP_COMMANDS)
            history.append(dynamics.advance_step(self._faults))
            self._step += 1
            if self.watchers:
                state = self._get_state()
                for watcher in self.watchers:
                    watcher(state)
        if len(history) > 2 * _HISTORY_STEP_COUNT:
            del history[:-_HISTORY_STEP_COUNT]
        return now_s

    def _expire_watchdog(self, time_s: float) -> None:
        self._watchdog_due_s = inf
        if not (self._has_fixed_watchdog and self._get_state().at_rest):  # It cannot be disarmed.
            self._is_tripped = True
            self._dynamics.latched.update(STOP_COMMANDS)
            self.events.append((time_s, "watchdog"))

    def _process_events(self, time_s: float) -> None:
        """Update the active faults and the gauges, and deliver the late writes that are due."""
        self._faults = find_active_faults(self.scene.faults, time_s)
        if fault := self._consume_fault("reverse"):
            self._dynamics.start_reversing(is_immediate=not fault.start_s)
        for name in self._full_scales:
            gauge = self._make_gauge(name)
            if name in self._samplers or gauge != Gauge() or f"outlier:{name}" in self._faults:
                sampler = self._samplers.setdefault(name, GaugeSampler(gauge, f"{self.scene.seed} {name}"))
                sampler.gauge = gauge
        for write in [write for write in self._late_writes if write[0] <= time_s]:
            self._late_writes.remove(write)
            with contextlib.suppress(CommandRefusedError):
                self._apply_command(*write[1:], time_s)
        times_s = [*self.scene.list_change_times(), *(write[0] for write in self._late_writes)]
        self._next_event_s = min((at_s for at_s in times_s if at_s > time_s), default=inf)

    def _make_gauge(self, name: str) -> Gauge:
        """Return the signal's gauge, changed by the active faults."""
        gauge, faults = self._gauges.get(name, Gauge()), self._faults
        if name == "pressure" and "gauge-steps" in faults:
            gauge = replace(gauge, resolution=_PSI_PA)
        if name == "pressure" and "slow-gauge" in faults:
            gauge = replace(gauge, update_interval_s=0.6)
        if "outliers" in faults:
            gauge = replace(gauge, outlier_probability=0.005, outlier_size=self._full_scales[name])
        if f"nan:{name}" in faults:
            gauge = replace(gauge, nan_probability=1.0)
        return replace(gauge, gain=-gauge.gain) if f"inverted:{name}" in faults else gauge


def _generate_noise(seed: int) -> Iterator[tuple[float, ...]]:
    """Yield the noise of each reading. It is drawn in blocks, which is several times faster."""
    generator = np.random.default_rng([seed, 11])
    while True:
        yield from zip(*generator.normal(0.0, _NOISE_SD, (1024, len(_NOISE_SD))).T.tolist(), strict=True)
