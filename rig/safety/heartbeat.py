"""The controller's heartbeat to the machine's watchdog and to the guard process."""

import contextlib

from rig.clock import Clock
from rig.machine.interface import Machine, MachineError
from rig.safety.guard import Guard
from rig.safety.trips import TripCause, TripError


class Heartbeat:
    def __init__(self, machine: Machine, clock: Clock, timeout_s: float, guard: Guard | None) -> None:
        self._machine, self._clock, self._timeout_s, self._guard = machine, clock, timeout_s, guard
        self._sent_s: float | None = None  # None before `start` and after `stop_sending`

    def start(self) -> None:
        self._machine.arm_watchdog(self._timeout_s)
        self._sent_s = self._clock.get_time_s()

    def send(self) -> None:
        """Send one heartbeat. After a lapse none is sent again, since the machine has been stopped."""
        time_s = self._clock.get_time_s()
        if self._sent_s is not None and time_s - self._sent_s < self._timeout_s:
            self._sent_s = time_s
            if self._guard:
                self._guard.send_heartbeat()
            try:  # noqa: SIM105 (`suppress` costs more than the call itself)
                self._machine.feed_watchdog()
            except MachineError:
                pass  # The readings become stale, or the watchdog trips.

    def check_lapse(self) -> None:
        """Trip if the controller was frozen for so long that the guard has stopped the machine."""
        lapse_s = 0.0 if self._sent_s is None else self._clock.get_time_s() - self._sent_s
        if lapse_s >= self._timeout_s:
            raise TripError(TripCause.WATCHDOG, f"The controller sent no heartbeat for {lapse_s:.1f} s.")

    def stop_sending(self) -> None:
        """Let the watchdog and the guard act, because commands have no effect."""
        self._sent_s = None

    def finish(self, *, at_rest: bool) -> None:
        """Disarm both, unless the stop is unconfirmed or a late write could still undo it."""
        self.stop_sending()
        if at_rest and not self._machine.late_write_possible:
            with contextlib.suppress(MachineError):  # A watchdog that stays armed stops a resting machine.
                self._machine.arm_watchdog(0.0)
        if self._guard:
            self._guard.end_supervision(
                at_rest=at_rest, late_write_possible=self._machine.late_write_possible
            )
