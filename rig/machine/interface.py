"""The interface of a drum machine for the control loop and the guard, however its axes are driven."""

from collections.abc import Callable, Mapping
from math import nan
from types import MappingProxyType
from typing import NamedTuple, Protocol

from acquisition.daq.interface import Counts
from acquisition.errors import FailedError
from acquisition.recording import Track


class MachineError(FailedError):
    """A request was not confirmed, so it is unknown whether the machine executed it."""


class LinkError(MachineError):
    """The instrument gave no valid reply."""


class CommandRefusedError(MachineError):
    """The request was rejected, and the connection is still usable."""


class Reading(NamedTuple):
    """The machine's last known state, in SI. Values are unfiltered, and keep their sign."""

    values: Mapping[str, float]  # Each signal's last finite value, or NaN if it has had none.
    ages_s: Mapping[str, float]  # The time since each signal and flag was last fresh.
    errors: Mapping[str, str] = MappingProxyType({})  # Why the last poll gave no value, by signal or flag.
    machine_load_n: float = nan  # The machine's own load value, to compare with a load cell on the DAQ.
    retracted: bool | None = None  # The tire is clear of the drum. None if unknown.
    supply_shut: bool | None = None
    local: bool = False  # The machine's panel has control, and setpoints are refused.
    emergency_stop: bool = False
    watchdog_tripped: bool = False  # Until the watchdog is next armed.
    typed: frozenset[str] = frozenset()  # Signals whose value the operator entered.
    waiting: frozenset[str] = frozenset()  # Manual signals whose prompt has no answer yet.

    @property
    def load_n(self) -> float:
        return self.values["load"]

    @property
    def pressure_pa(self) -> float:
        return self.values["pressure"]

    @property
    def speed_m_s(self) -> float:
        return self.values["speed"]

    def get_fresh(self, name: str, max_age_s: float) -> float:
        """Return the signal's value, or NaN if it is older than `max_age_s` or the rig lacks it."""
        return self.values.get(name, nan) if self.ages_s.get(name, 0.0) <= max_age_s else nan


class Operator(Protocol):
    """The person who sets manual axes and enters manual signals. Neither call blocks."""

    def ask(self, name: str, text: str, answer: Callable[[str], None], /) -> None:
        """Show a prompt, replacing any earlier one for the signal `name`.

        Pass the entered text to `answer`, on any thread. If that raises `RefusedError`, show the error
        and keep the prompt. Empty text confirms the expected value.
        """

    def raise_alarm(self, text: str) -> None:
        """Raise an alarm that says what the operator must do now."""


class Machine(Protocol):
    """For use by one thread. Each call returns within the links' timeouts, and reconnects if necessary.

    A command returns once the machine has confirmed it, and otherwise raises `MachineError`.
    `retract_tire`, `brake_drum` and `shut_air` each latch their axis: until it is released, the machine
    ignores its setpoints. They are sent anew at each call. The watchdog and the emergency stop latch all.

    For a manual axis `send_setpoint` is a prompt, so pass the target once instead of a ramp. Its stop is
    an alarm and a prompt for confirmation; neither is raised if the axis is known to be stopped.
    """

    identity: str  # As each instrument reports it.
    simulated: bool  # An instrument identifies itself as the simulator.
    manual_axes: frozenset[str]
    has_watchdog: bool

    @property
    def late_write_possible(self) -> bool:
        """Whether a write that could undo a stop has gone unanswered, and so may still be delivered."""

    def read(self) -> Reading:
        """Poll every link. This never raises: a failure appears in `errors` and `ages_s`."""

    def observe_samples(self, track: Track, counts: Counts) -> None:
        """Accept the newest DAQ samples, for the signals that DAQ channels measure."""

    def send_setpoint(self, axis: str, value: float) -> None:
        """Send a setpoint in SI. A load above zero lands the tire, and zero lifts it gently."""

    def request_entry(self, name: str) -> None:
        """Prompt the operator for the value of a manual signal."""

    def retract_tire(self) -> None:
        """Leave force control and lift the tire at full rate."""

    def brake_drum(self) -> None:
        """Stop the drum at full rate."""

    def shut_air(self) -> None:
        """Shut the supply, which caps the air in the tire."""

    def release_axis(self, axis: str) -> None:
        """Unlatch an axis without moving it: load and speed stay at zero, and pressure as it is."""

    def arm_watchdog(self, timeout_s: float) -> None:
        """Make the machine stop itself unless it is fed within `timeout_s`. Zero disarms the watchdog."""

    def feed_watchdog(self) -> None:
        """Like `arm_watchdog`, this does nothing on a machine without a watchdog."""

    def close(self) -> None:
        """Close the links, and leave the machine as it is. This never raises."""
