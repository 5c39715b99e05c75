"""The control cycle: read the machine, check the interlocks, execute the operator's commands."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rig.capture.acquirer import Acquirer
from rig.control.actuator import Actuator
from rig.control.air import AirSupply
from rig.control.commands import CommandDispatcher
from rig.control.operator_channel import OperatorChannel
from rig.control.readings import ReadingHistory
from rig.control.states import TRANSITIONS, State
from rig.machine.instruments import CYCLE_S, Instruments
from rig.machine.interface import Reading
from rig.safety.heartbeat import Heartbeat
from rig.safety.interlocks import Interlocks
from rig.safety.rest import STOPPED_AXES
from rig.safety.trips import TripCause, TripError

_HEALTH_INTERVAL_S = 0.5


class ControlLoop:
    """Owns the run's state and the cycle's timing. Each component owns the rest of its own state.

    `check_health` raises a trip for a failure outside the machine, such as a full disk.
    """

    def __init__(
        self,
        instruments: Instruments,
        operator: OperatorChannel,
        acquirer: Acquirer,
        heartbeat: Heartbeat,
        check_health: Callable[[], None],
    ) -> None:
        machine, settings = instruments.machine, instruments.settings
        self.instruments, self.operator, self.acquirer = instruments, operator, acquirer
        self.state, self._is_paused = State.STARTING, False
        self.cycle_s = CYCLE_S  # the measured duration of the latest cycle
        self.read_began_s = 0.0  # `perf_counter` when the latest reading was requested
        self._heartbeat_s = 0.0
        self._period_s = CYCLE_S
        self._cycle_callback: Callable[[], None] | None = None
        self._heartbeat, self._check_health = heartbeat, check_health
        self._start_s = self.due_s = self._read_s = self._health_checked_s = instruments.clock.get_time_s()
        self.readings = ReadingHistory(settings, machine.read(), self._start_s)
        self.actuator = Actuator(machine, settings, heartbeat)
        self.air = AirSupply(machine, self.actuator, self.readings)
        self.commands = CommandDispatcher(operator, instruments.inject_fault)
        self.interlocks = Interlocks(settings, self._start_s, operator.raise_alarm)

    @property
    def elapsed_s(self) -> float:
        return self.instruments.clock.get_time_s() - self._start_s

    def enter_state(self, state: State) -> None:
        if state is not self.state and state not in TRANSITIONS[self.state]:
            raise TripError(TripCause.ERROR, f"A run cannot go from {self.state} to {state}.")
        self.state, self._is_paused = state, state is State.PAUSED

    def take_control(self) -> None:
        """Arm the watchdog, release load and speed at zero, and ask for the signals that a person reads."""
        machine, settings = self.instruments.machine, self.instruments.settings
        self.actuator.send_command(self._heartbeat.start)
        self.due_s = self._read_s = self.instruments.clock.get_time_s()
        for name in STOPPED_AXES:
            self.actuator.send_command(machine.release_axis, name)
        self.enter_state(State.HOLDING)
        for name, spec in settings.signals.items():
            if spec.is_manual and name not in settings.axes and self.operator.can_answer:
                machine.request_entry(name)
        self.run_cycle()
        while self.readings.latest.waiting:
            self.run_cycle()

    def run_cycle(self) -> None:
        """Wait for the next cycle and run it. Raise `TripError`, or an allowed `InterruptionError`."""
        reading, time_s = self.read_machine(), self._read_s
        self.air.update_baseline(reading, time_s)
        self.check_urgent_interlocks()
        self._heartbeat.check_lapse()
        if self.acquirer.loss_reason:
            raise TripError(TripCause.DAQ, f"The DAQ is lost: {self.acquirer.loss_reason}")
        self.interlocks.check_gentle(reading, time_s)
        if self.instruments.machine.late_write_possible and not reading.errors.keys() & STOPPED_AXES:
            self.actuator.resend_setpoints()
        if time_s - self._health_checked_s >= _HEALTH_INTERVAL_S:
            self._health_checked_s = time_s
            self._check_health()
        self.commands.process_commands(is_stopping=False)
        if self._cycle_callback:
            self._cycle_callback()
            if time_s - self._heartbeat_s >= CYCLE_S - self._period_s / 2:
                self._heartbeat_s = time_s
                self._heartbeat.send()

    @contextmanager
    def call_each_cycle(self, callback: Callable[[], None], period_s: float) -> Iterator[None]:
        """In this block, cycles take `period_s`, and call `callback` once the interlocks have passed."""
        self._cycle_callback, self._period_s = callback, period_s
        try:
            yield
        finally:
            self._cycle_callback, self._period_s = None, CYCLE_S

    def check_urgent_interlocks(self) -> None:
        self.interlocks.check_urgent(
            self.readings.latest, self._read_s, self.actuator.setpoints, self.air.get_state()
        )

    def get_idle_time_s(self) -> float:
        """Return the time until the next cycle is due."""
        return max(self.due_s + self._period_s - self.instruments.clock.get_time_s(), 0.0)

    def read_machine(self) -> Reading:
        """Wait for the next cycle, read the machine, send the heartbeat and record the reading."""
        clock, operator = self.instruments.clock, self.operator
        due_s, time_s = self.due_s + self._period_s, clock.get_time_s()
        self.due_s = due_s if due_s > time_s else time_s
        clock.sleep_until(self.due_s)
        is_waiting = self._is_paused or (operator.prompt and not operator.automatic)
        if is_waiting and self.instruments.is_unpaced:
            time.sleep(CYCLE_S)  # A person responds in real time.
        self.acquirer.serve_cycle()
        self.read_began_s = time.perf_counter()
        reading, time_s = self.instruments.machine.read(), clock.get_time_s()
        self.cycle_s, self._read_s = time_s - self._read_s, time_s
        self.readings.append(reading, time_s)
        if not self._cycle_callback:  # Otherwise its round trip would delay the setpoints.
            self._heartbeat_s = time_s
            self._heartbeat.send()
        self.acquirer.log_reading(time_s - self._start_s, reading, self.actuator.setpoints)
        return reading
