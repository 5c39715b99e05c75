"""A whole simulated rig in this process, behind the same interfaces as a real one."""

import errno
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from math import isnan

from acquisition.daq.interface import Counts
from acquisition.signals import BUILT_IN_SIGNALS
from rig import settings as rig_file
from rig.clock import VirtualClock
from rig.machine.composite import CompositeMachine
from rig.machine.instruments import Instruments, probe_track
from rig.machine.interface import LinkError, Machine, Operator, Reading
from rig.machine.link import Link
from rig.settings import Settings
from rig.settings.links import ARM_WATCHDOG, FEED_WATCHDOG, FLAGS, LIFE, LinkSettings
from rig.simulator.daq import SimulatedDaq
from rig.simulator.faults import KINDS
from rig.simulator.gauges import Gauge
from rig.simulator.plant import IDENTITY, Plant
from rig.simulator.scene import Scene
from rig.simulator.tire import Tire

_MAX_DEFLECTION_M = 0.03  # At the rig file's maximum load and pressure.


@cache
def get_default_settings() -> Settings:
    """Return the rig that is simulated by default: the one in the rig.toml of `init`."""
    return rig_file.parse_settings(rig_file.read_template())


def make_tire(settings: Settings) -> Tire:
    """Return a tire of the rig file's size, stiff enough for its maximum load."""
    tire = Tire(
        settings.tire.diameter_m,
        settings.machine.drum_diameter_m or Tire.drum_diameter_m,
        tread_loss_m=settings.simulator.tread_loss_m,
        specimen=settings.simulator.specimen,
    )
    deflection_m = settings.axes["load"].max.value / tire.stiffness_at(settings.axes["pressure"].max.value)
    return replace(tire, stiffness_n_m=tire.stiffness_n_m * max(deflection_m / _MAX_DEFLECTION_M, 1.0))


class Simulation:
    """A rig on a virtual clock, and a `Backend`. The addresses in its settings are never used.

    Args:
        faults: such as `burst@20s`, on this clock.
        pace: a multiple of real time; without one it runs as fast as it can.
        watchdog: whether the machine has one.
        gauges: the measurement errors of the machine's instruments, by signal.
    """

    uses_virtual_clock = True

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        tire: Tire | None = None,
        faults: Iterable[str] = (),
        seed: int = 0,
        pace: float | None = None,
        watchdog: bool = True,
        gauges: Mapping[str, Gauge] | None = None,
    ) -> None:
        self.settings = settings or get_default_settings()
        self.clock = VirtualClock(pace)
        scene = Scene(tire or make_tire(self.settings), faults, seed)
        self.plant = Plant(scene, self.clock, self.settings, gauges)
        daq = self.settings.daq
        self.daq = SimulatedDaq(self.plant, self.clock, daq.inputs, daq.rate_hz) if daq else None
        self._has_watchdog = watchdog

    def connect(self, operator: Operator | None = None) -> Machine:
        """Return a new connection to the machine."""
        links = {
            name: _PlantLink(self.plant, link, self._has_watchdog)
            for name, link in self.settings.links.items()
        }
        if any(spec.is_manual for spec in self.settings.signals.values()):
            return _OperatedMachine(self, links, operator)
        return CompositeMachine(self.settings, links, self.clock, operator)

    @contextmanager
    def open_instruments(
        self, operator: Operator | None = None, link_opener: Callable[[str], Link] | None = None
    ) -> Iterator[Instruments]:
        machine = self.connect(operator)
        yield _SimulatedInstruments(self.settings, self.clock, machine, self.daq, probe_track(self.daq), self)


@dataclass(frozen=True)
class _SimulatedInstruments(Instruments):
    simulation: Simulation

    @property
    def uses_virtual_clock(self) -> bool:
        return True

    @property
    def is_unpaced(self) -> bool:
        return not self.simulation.clock.pace

    @property
    def needs_durable_writes(self) -> bool:
        return any(fault.kind == "crash" for fault in self.simulation.plant.scene.faults)

    @property
    def fault_kinds(self) -> tuple[str, ...]:
        return KINDS

    def read_daq_deferred(self, sample_count: int) -> Callable[[], Counts]:
        assert self.simulation.daq
        return self.simulation.daq.read_deferred(sample_count)

    def mount_surface(self, name: str) -> bool:
        self.simulation.plant.mount_surface(name)
        return True

    def strike_obstacle(self, kind: str) -> None:
        self.simulation.plant.strike_obstacle(kind)

    def drive_unattended(self, load_n: float, pressure_pa: float, speed_m_s: float) -> None:
        for axis, value in (("load", load_n), ("pressure", pressure_pa), ("speed", speed_m_s)):
            self.simulation.plant.set_directly(axis, value)

    def check_disk(self) -> None:
        if self.simulation.plant.has_fault("disk-full"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def inject_fault(self, text: str) -> None:
        self.simulation.plant.inject_fault(text)


class _PlantLink:
    """A link with the values and commands that the rig file gives it, and no others."""

    identity = IDENTITY
    late_write_possible = False

    def __init__(self, plant: Plant, settings: LinkSettings, has_watchdog: bool) -> None:
        reads_all = settings.read.keys() == {*plant.settings.signals, *FLAGS, LIFE} >= set(BUILT_IN_SIGNALS)
        self._plant, self._names = plant, None if reads_all else list(settings.read)
        self.commands = set(settings.write) - (set() if has_watchdog else {ARM_WATCHDOG, FEED_WATCHDOG})

    def read(self) -> dict[str, float]:
        if self._plant.scene.faults:
            self._check_faults()
        return self._plant.read_values(self._names)

    def write(self, command: str, value: float = 0.0) -> None:
        if self._plant.scene.faults:
            self._check_faults()
            # As on a real link, a write that goes unanswered is repeated on a new connection.
            self.late_write_possible |= self._plant.delay_command(command, value)
        self._plant.execute_command(command, value)

    def close(self) -> None:
        """There is no connection to close."""

    def _check_faults(self) -> None:
        if self._plant.has_fault("crash"):
            os._exit(1)  # As in a power failure: nothing is flushed, closed or stopped.
        if self._plant.has_fault("link-lost"):
            raise LinkError("no answer in time")


class _OperatedMachine(CompositeMachine):
    """Also moves each manual axis of the plant to the value that the operator enters."""

    def __init__(
        self, simulation: Simulation, links: Mapping[str, _PlantLink], operator: Operator | None
    ) -> None:
        super().__init__(simulation.settings, links, simulation.clock, operator)
        self._plant = simulation.plant
        self._applied_values: dict[str, float] = {}
        for name in self._manual.keys() - self.manual_axes:
            self._manual[name].value = self._plant.state.signals[name]

    def read(self) -> Reading:
        for axis in self.manual_axes:
            value = self._manual[axis].value
            if not isnan(value) and self._applied_values.get(axis) != value:
                self._applied_values[axis] = value
                # An operator answers once the axis is set. A jump would look like a burst to a DAQ channel.
                self._plant.set_directly(axis, value, is_immediate=not self._settings.axes[axis].channel)
        return super().read()
