"""Brings the machine to rest at the end of every run, and escalates a stop that goes wrong."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

from acquisition.signals import PRESSURE
from rig.control.loop import ControlLoop
from rig.control.states import State
from rig.machine.interface import MachineError, Reading
from rig.safety.heartbeat import Heartbeat
from rig.safety.interlocks import create_runaway_interlocks
from rig.safety.rest import STOPPED_AXES
from rig.safety.stops import StopSequence
from rig.safety.trips import TripCause, TripError


class StopResult(NamedTuple):
    trip: TripError | None  # It may be more severe than the one that began the stop.
    unconfirmed_steps: list[str]


class Shutdown:
    def __init__(self, loop: ControlLoop, heartbeat: Heartbeat) -> None:
        self._loop, self._heartbeat = loop, heartbeat
        self._machine, self._settings = loop.instruments.machine, loop.instruments.settings

    def begin_urgent_stop(self, trip: TripError) -> None:
        """Retract before anything is logged, if `trip` is urgent. `stop_machine` repeats and confirms it."""
        if trip.cause.is_urgent and "load" not in self._machine.manual_axes:
            with contextlib.suppress(MachineError):
                self._machine.retract_tire()

    def stop_machine(self, trip: TripError | None) -> StopResult:
        loop = self._loop
        loop.enter_state(State.STOPPING)
        pressure_before_pa = loop.readings.get_max_value("pressure")
        loop.air.expect_pressure(math.nan)
        initial_values = {name: self._get_upper_bound(name) for name in STOPPED_AXES}
        for name in STOPPED_AXES:
            loop.actuator.assume_setpoint(name, 0.0)
        if trip and not trip.cause.is_urgent:
            trip = self._ramp_down(trip, initial_values)
        if trip and trip.cause in (TripCause.LINK, TripCause.LOCAL):
            self._heartbeat.stop_sending()
        sequence = self._create_sequence(self._create_escalation_check(initial_values), initial_values)
        unconfirmed_steps = sequence.latch_axes(
            shut_air=bool(trip and trip.cause.is_urgent),
            manual_timeout_s=self._settings.interlocks.hand_stop_s if loop.operator.can_answer else 0.0,
        )
        if not (unconfirmed_steps or (trip and trip.cause in (TripCause.EMERGENCY_STOP, TripCause.LOCAL))):
            sequence.rest_further_axes(loop.readings.latest)
        self._heartbeat.finish(at_rest=not unconfirmed_steps)
        loop.enter_state(State.UNKNOWN if unconfirmed_steps else State.AT_REST)
        return StopResult(trip and self._review_burst(trip, pressure_before_pa), unconfirmed_steps)

    def _review_burst(self, trip: TripError, pressure_before_pa: float) -> TripError:
        """A tire that still has its pressure at rest has not burst, and must not be failed for it."""
        pressure_pa = self._loop.readings.latest.pressure_pa
        has_recovered = pressure_pa > max(
            pressure_before_pa - self._settings.interlocks.leak_pa, self._settings.tire.min_pressure_pa
        )
        if trip.cause is not TripCause.BURST or not has_recovered:
            return trip
        measured = PRESSURE.format_value(pressure_pa)
        reason = f"The pressure gauge showed a burst, but now reads {measured}. Check the gauge."
        self._raise_alarm(reason)
        return TripError(TripCause.SENSOR_RANGE, reason)

    def _get_upper_bound(self, name: str) -> float:
        value = min(abs(self._loop.readings.get_value(name)), self._settings.axes[name].max.value)
        return max(self._loop.actuator.setpoints[name], value)  # The setpoint if `value` is NaN.

    def _ramp_down(self, trip: TripError, initial_values: dict[str, float]) -> TripError:
        """Return `trip`, or the urgent trip that has interrupted the gentle stop."""
        try:
            self._create_sequence(self._loop.check_urgent_interlocks, initial_values).ramp_down()
        except TripError as urgent_trip:
            self.begin_urgent_stop(urgent_trip)
            self._raise_alarm(f"While stopping: {urgent_trip}")
            return TripError(urgent_trip.cause, f"{trip} While stopping: {urgent_trip}")
        except Exception as error:  # The axes must be latched even after a bug in this program.
            self._raise_alarm(f"The gentle stop failed: {error!r}")
        return trip

    def _create_escalation_check(self, initial_values: dict[str, float]) -> Callable[[], None]:
        """An axis that climbs despite its stop command is left to the watchdog and the guard as well."""
        interlocks = create_runaway_interlocks(self._settings, initial_values)

        def check_direction() -> None:
            values = self._loop.readings.latest.values
            try:
                for interlock in interlocks:
                    interlock.check_value(values[interlock.name], 0.0, self._loop.elapsed_s)
            except TripError as trip:
                interlocks.clear()
                self._heartbeat.stop_sending()
                self._raise_alarm(f"While stopping: {trip} The heartbeat ends, so that the watchdog acts.")

        return check_direction

    def _create_sequence(
        self, check_reading: Callable[[], None], initial_values: dict[str, float]
    ) -> StopSequence:
        def read_next() -> Reading:
            try:
                reading = self._loop.read_machine()
                self._loop.commands.process_commands(is_stopping=True)
            except Exception:  # No failure of the recorder or of a command may prevent the confirmation.
                reading = self._machine.read()
            check_reading()
            return reading

        machine, clock = self._machine, self._loop.instruments.clock
        return StopSequence(machine, self._settings, clock, read_next, self._raise_alarm, initial_values)

    def _raise_alarm(self, text: str) -> None:
        with contextlib.suppress(Exception):  # The stop continues even if the journal cannot be written.
            self._loop.operator.raise_alarm(text)
