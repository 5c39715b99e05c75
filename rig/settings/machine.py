"""The `[machine]` and `[signals]` tables of rig.toml, as written. `rig.settings.signals` resolves them."""

from typing import Literal

from pydantic import ConfigDict, Field

from rig.settings.fields import AnyCase, Length, Section

HAND = "hand"

RawQuantity = str | float
"""A quantity that can be parsed only once the signal's unit is known. A number is dimensionless."""


class AxisSection(Section):
    link: AnyCase[str]  # The name of a link, or HAND.
    measured_by: str = ""  # The name of a DAQ channel.


class PressureSection(AxisSection):
    mode: AnyCase[Literal["regulated", "capped"]] = "regulated"


class CustomAxisSection(AxisSection):
    unit: str | None = None
    min: RawQuantity
    max: RawQuantity
    rest: RawQuantity
    ramp: RawQuantity
    tolerance: RawQuantity


class SignalSection(Section):
    link: AnyCase[str] = ""
    measured_by: str = ""
    unit: str | None = None
    min: RawQuantity | None = None
    max: RawQuantity | None = None


class MachineSection(Section):
    """Any table other than those of the three built-in axes declares a custom axis."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, CustomAxisSection] = Field(init=False)

    drum_diameter_m: Length | None = Field(None, ge=0.1, le=20)
    load: AxisSection
    pressure: PressureSection
    speed: AxisSection

    @property
    def custom_axes(self) -> dict[str, CustomAxisSection]:
        return self.__pydantic_extra__

    @property
    def axis_sections(self) -> dict[str, AxisSection]:
        return {"load": self.load, "pressure": self.pressure, "speed": self.speed, **self.custom_axes}
