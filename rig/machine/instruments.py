"""The instruments that a run works with, and the backend that opens them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from acquisition.daq.interface import Counts, Daq
from acquisition.errors import RefusedError
from acquisition.recording import Track
from rig.clock import Clock, RealClock
from rig.machine import connect, connect_daq
from rig.machine.interface import Machine, Operator
from rig.machine.link import Link
from rig.settings import Settings

CYCLE_S = 0.05  # The period of the control loop.
_NO_DAQ_RATE_HZ = 1000.0  # The sample clock of a rig without a DAQ.


@dataclass(frozen=True)
class Instruments:
    """A rig's open instruments. The simulator's subclass overrides what only a simulator can do."""

    settings: Settings
    clock: Clock
    machine: Machine
    daq: Daq | None
    track: Track | None
    block_s: float = field(default=0.02, kw_only=True)  # of one DAQ read, in real time

    @property
    def rate_hz(self) -> float:
        return self.track.rate_hz if self.track else _NO_DAQ_RATE_HZ

    @property
    def simulated(self) -> bool:
        """Whether any instrument identifies itself as simulated. It serves only to mark the record."""
        return self.machine.simulated or bool(self.daq and self.daq.simulated)

    @property
    def uses_virtual_clock(self) -> bool:
        """Whether time advances only in `clock.sleep_until`, so that all work must be on one thread."""
        return False

    @property
    def is_unpaced(self) -> bool:
        """Whether the virtual clock advances as fast as the CPU allows."""
        return False

    @property
    def needs_durable_writes(self) -> bool:
        """Whether the recording must survive a sudden end of this process."""
        return True

    @property
    def fault_kinds(self) -> tuple[str, ...]:
        """The faults that `inject_fault` accepts."""
        return ()

    def get_backlog(self, item_count: int) -> int | None:
        """Return a `Worker`'s backlog: None on a virtual clock, where work is synchronous and repeatable."""
        return None if self.uses_virtual_clock else item_count

    def read_daq_deferred(self, sample_count: int) -> Callable[[], Counts]:
        """Consume the next samples, and return a function that gives them if they are needed."""
        assert self.daq
        counts = self.daq.read(sample_count)
        return lambda: counts

    def mount_surface(self, name: str) -> bool:
        """Put a surface on the drum. Return False if the operator has to do it."""
        return False

    def strike_obstacle(self, kind: str) -> None:
        """Run over an obstacle now. On hardware the operator does this."""

    def drive_unattended(self, load_n: float, pressure_pa: float, speed_m_s: float) -> None:
        """Stand in for the other controller of a monitored machine. Hardware is never commanded."""

    def check_disk(self) -> None:
        """Raise `OSError` if a full disk is being simulated."""

    def inject_fault(self, text: str) -> None:
        raise RefusedError("Faults can be injected only with --simulate.")


class Backend(Protocol):
    """Where a run's instruments come from: `HardwareBackend`, or the simulator's `Simulation`."""

    @property
    def settings(self) -> Settings: ...

    @property
    def uses_virtual_clock(self) -> bool:
        """As in `Instruments`. Such instruments exist in this process only, so they need no guard or lock."""

    def open_instruments(
        self, operator: Operator | None = None, link_opener: Callable[[str], Link] | None = None
    ) -> AbstractContextManager[Instruments]:
        """Open the links, with `link_opener` if it is given, and test the DAQ. This moves nothing."""


@dataclass(frozen=True)
class HardwareBackend:
    settings: Settings
    uses_virtual_clock = False

    @contextmanager
    def open_instruments(
        self, operator: Operator | None = None, link_opener: Callable[[str], Link] | None = None
    ) -> Iterator[Instruments]:
        clock = RealClock()
        with closing(connect(self.settings, clock, operator, link_opener)) as machine:
            daq = connect_daq(self.settings) if self.settings.daq else None
            yield Instruments(self.settings, clock, machine, daq, probe_track(daq))


def probe_track(daq: Daq | None) -> Track | None:
    """Start and stop the DAQ, to learn its actual rate and scaling."""
    if not daq:
        return None
    try:
        return daq.start()
    finally:
        daq.stop()
