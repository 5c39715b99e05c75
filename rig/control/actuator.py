"""Sends commands to the machine, and owns the setpoints that it has been given."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rig.machine.interface import Machine, MachineError
from rig.safety.heartbeat import Heartbeat
from rig.safety.interlocks import check_flags
from rig.safety.rest import STOPPED_AXES
from rig.safety.trips import TripCause, TripError
from rig.settings import Settings


class Actuator:
    def __init__(self, machine: Machine, settings: Settings, heartbeat: Heartbeat) -> None:
        self.setpoints = {name: 0.0 if name in STOPPED_AXES else math.nan for name in settings.axes}
        """NaN until the axis is first moved. It is replaced and never modified, so it needs no copy."""
        self._machine, self._heartbeat = machine, heartbeat

    def send_command(self, command: Callable[..., None], *arguments: object) -> None:
        """Call a command of the machine. One that it does not confirm ends the run."""
        self._heartbeat.check_lapse()
        try:
            command(*arguments)
        except MachineError as error:
            check_flags(self._machine.read())  # A flag gives a more specific cause than the link error.
            raise TripError(TripCause.LINK, f"The machine did not accept a command: {error}") from error

    def send_setpoint(self, name: str, value: float) -> None:
        self.send_command(self._machine.send_setpoint, name, value)
        self.assume_setpoint(name, value)

    def resend_setpoints(self) -> None:
        """Override any earlier setpoint that the link has delivered late."""
        for name, value in self.setpoints.items():
            if name not in self._machine.manual_axes and not math.isnan(value):
                self.send_setpoint(name, value)

    def assume_setpoint(self, name: str, value: float) -> None:
        """Record a setpoint that is in force without `send_setpoint`, as after a release or a stop."""
        self.setpoints = self.setpoints | {name: value}

    @contextmanager
    def latch_axes(self) -> Iterator[None]:
        """Make the machine itself ignore setpoints for load and speed, while someone works on the drum."""
        latch_commands = {"load": self._machine.retract_tire, "speed": self._machine.brake_drum}
        driven_axes = [name for name in latch_commands if name not in self._machine.manual_axes]
        for name in driven_axes:
            self.send_command(latch_commands[name])
        yield  # After an exception the axes stay latched.
        for name in driven_axes:
            self.send_command(self._machine.release_axis, name)
