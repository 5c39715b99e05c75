"""The tables of rig.toml as they are written, and which of its links are in use."""

from functools import cached_property

from pydantic import Field

from rig.settings import control
from rig.settings.daq import DaqSettings
from rig.settings.fields import AnyCase, Section
from rig.settings.links import LinkSettings
from rig.settings.machine import MachineSection, SignalSection
from rig.settings.modbus import ModbusSettings
from rig.settings.opcua import OpcUaSettings
from rig.settings.scpi import ScpiSettings


class RigTables(Section):
    machine: MachineSection
    signal_sections: dict[str, SignalSection] = Field(default_factory=dict, alias="signals")
    scpi: dict[AnyCase[str], ScpiSettings] = Field(default_factory=dict)
    modbus: dict[AnyCase[str], ModbusSettings] = Field(default_factory=dict)
    opcua: dict[AnyCase[str], OpcUaSettings] = Field(default_factory=dict)
    daq: DaqSettings | None = None
    limits: control.Limits
    tire: control.Tire
    sensor: control.Sensor = control.Sensor()
    ramps: control.Ramps = control.Ramps()
    settling: control.Settling = control.Settling()
    interlocks: control.Interlocks = control.Interlocks()
    takes: control.Takes = control.Takes()
    recording: control.Recording = control.Recording()
    notify: control.Notify = control.Notify()
    simulator: control.Simulator = control.Simulator()

    @property
    def declared_links(self) -> dict[str, LinkSettings]:
        return {**self.scpi, **self.modbus, **self.opcua}

    @cached_property
    def links(self) -> dict[str, LinkSettings]:
        """The links that a run opens: those that an axis or signal uses, and those that are only read."""
        used = set(self._link_references.values())
        return {name: link for name, link in self.declared_links.items() if name in used or not link.write}

    @property
    def _link_references(self) -> dict[str, str]:
        """The link that each axis and custom signal names, by the key of its table."""
        axes = self.machine.axis_sections
        references = {f"machine.{name}": section.link for name, section in axes.items()}
        signals = self.signal_sections.items()
        return references | {f"signals.{name}": section.link for name, section in signals if section.link}
