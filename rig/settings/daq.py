"""The `[daq]` table of rig.toml: the device, its rate, and each channel with its calibration."""

import re
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from acquisition import units
from acquisition.daq.interface import (
    MAX_CHANNELS,
    MAX_RATE_HZ,
    MIN_RATE_HZ,
    AnalogInput,
    Measurement,
    qualify_terminal,
)
from acquisition.errors import RefusedError
from rig.settings.fields import (
    AnyCase,
    Duration,
    Rate,
    Resistance,
    Section,
    raise_as_invalid,
    require_pattern,
)
from rig.settings.validation_errors import suggest_nearest

ChannelRole = Literal[
    "radial",
    "circumferential",
    "lateral",
    "load",
    "pressure",
    "speed",
    "temperature",
    "spindle",
    "strain",
    "other",
]
ROLE_KINDS: dict[str, units.Kind] = {
    **dict.fromkeys(("radial", "circumferential", "lateral", "spindle"), "acceleration"),
    "load": "load",
    "pressure": "pressure",
    "speed": "speed",
    "strain": "strain",
}
_STATIC_ROLES = ("load", "pressure", "speed", "temperature")
_DEFAULT_PORT = 31763  # of NI's gRPC Device Server
_MAX_DELAY_S = 0.5
_PER_VOLT = r"\s*/\s*V\b"


class Sensitivity(NamedTuple):
    volts_per_unit: float  # For a bridge, per volt of excitation.
    unit: str


class _ChannelType(NamedTuple):
    keys: str  # The keys that it accepts besides name, type, input, role, calibration and delay.
    defaults: dict[str, Any]
    roles: tuple[str, ...] = ()  # Empty if any role is accepted.


_CHANNEL_TYPES = {
    "voltage": _ChannelType("sensitivity zero range terminal coupling", {}),
    "iepe": _ChannelType(
        "sensitivity zero range terminal coupling excitation",
        {"range": "5 V", "coupling": "ac", "excitation": "2 mA"},
    ),
    "bridge": _ChannelType(
        "sensitivity zero range excitation bridge resistance", {"range": "25 mV/V", "excitation": "2.5 V"}
    ),
    "thermocouple": _ChannelType("thermocouple", {"sensitivity": "1 V/degC"}, ("temperature", "other")),
    "encoder": _ChannelType(
        "pulses_per_revolution quadrature", {"sensitivity": "1 V/rpm"}, ("speed", "other")
    ),
}
_TYPE_KEYS = {key for channel_type in _CHANNEL_TYPES.values() for key in channel_type.keys.split()}


def parse_output(value: object, measurement: str, name: str = "the value") -> float:
    """Return a sensor's output in V, or a bridge's in V/V."""
    if measurement == "bridge":
        if not (match := re.fullmatch(rf"\s*\(?([^()/]+){_PER_VOLT}\s*\)?\s*", str(value), re.IGNORECASE)):
            raise RefusedError(f'{name} is {value!r}, but a bridge\'s output is a ratio such as "2 mV/V".')
        value = match[1]
    return units.to_si(value, "voltage", name)


def _parse_sensitivity(value: object, measurement: str) -> Sensitivity:
    is_bridge = measurement == "bridge"
    if is_bridge and (rated := re.fullmatch(r"(.+?)(?:\s+at\s+|\s*@\s*)(.+)", str(value))):
        capacity = re.fullmatch(r"([\d\s.,']++(?:[eE][-+]?\d+)?+)\s*(.+?)\s*", rated[2])
        if not capacity or not (amount := units.convert_quantity(rated[2], capacity[2], "the capacity")):
            raise RefusedError(f'{rated[2]!r} is not a rated capacity such as "500 kgf".')
        output, unit = rated[1], capacity[2]
    else:
        output_pattern = rf"[^/]+{_PER_VOLT}\s*\)?\s*" if is_bridge else r"[^/]+"
        match = re.fullmatch(rf"({output_pattern})/\s*\(?\s*([^()]+?)\s*\)?\s*", str(value))
        if not match or (not is_bridge and re.match(r"V\s*(/|at\b|@)", match[2])):
            raise RefusedError(
                f'{value!r} is not a bridge\'s sensitivity such as "2 mV/V at 500 kgf" or "0.004 mV/V/kgf".'
                if is_bridge
                else f'{value!r} is not a sensitivity such as "0.62 mV/g" or "2 mV/(µm/m)". One in mV/V '
                'needs type = "bridge".'
            )
        output, unit, amount = re.sub(r"[()]", "", match[1]), match[2], 1.0
    if not (volts := parse_output(output, measurement)):
        raise RefusedError("a sensitivity cannot be zero.")
    return Sensitivity(volts / amount, unit)


def _normalize_input(text: str) -> str:
    module, separator, terminal = text.rpartition("/")
    return module + separator + terminal.lower()


def _add_default_port(server: str) -> str:
    return server if not server or re.search(r":\d+$", server) else f"{server}:{_DEFAULT_PORT}"


class ChannelSettings(Section):
    name: str = Field(min_length=1, max_length=60)
    measurement: AnyCase[Measurement] = Field("voltage", alias="type")
    input: Annotated[
        str,
        require_pattern(r"(?i)([\w-]+/)?(ai|ctr)\d{1,3}", 'an input such as "ai0" or "cDAQ1Mod2/ai0"'),
        AfterValidator(_normalize_input),
    ]
    role: AnyCase[ChannelRole] = "other"
    sensitivity: Sensitivity
    zero_v: float = 0.0  # the sensor's output at rest
    range_v: float = Field(10.0, gt=0)
    calibration: str = ""  # names its certificate or record
    terminal: AnyCase[Literal["default", "differential", "rse", "nrse", "pseudodifferential"]] = "default"
    coupling: AnyCase[Literal["dc", "ac"]] = "dc"
    excitation: float = Field(0.0, gt=0)  # In A for IEPE, and in V for a bridge.
    bridge: AnyCase[Literal["full", "half", "quarter"]] = "full"
    resistance: Resistance = Field(350.0, gt=0)
    thermocouple: AnyCase[Literal["j", "k", "n", "t", "e", "r", "s"]] | None = None
    pulses_per_revolution: int | None = Field(None, gt=0, le=1_000_000)
    quadrature: bool = True
    delay_s: Duration | None = Field(None, le=_MAX_DELAY_S)

    @property
    def analog_input(self) -> AnalogInput:
        return AnalogInput(
            self.name,
            self.input,
            self.role,
            *self.sensitivity,
            self.zero_v,
            self.range_v,
            measurement=self.measurement,
            terminal_configuration="" if self.terminal == "default" else self.terminal,
            coupling=self.coupling,
            excitation=self.excitation,
            bridge=self.bridge,
            bridge_resistance_ohm=self.resistance,
            thermocouple=self.thermocouple or "",
            pulses_per_revolution=self.pulses_per_revolution or 0,
            is_quadrature=self.quadrature,
            delay_s=self.delay_s,
        )

    @property
    def has_calibration(self) -> bool:
        """Whether the channel has a sensitivity and a zero, which a thermocouple and an encoder lack."""
        return "sensitivity" in _CHANNEL_TYPES[self.measurement].keys

    def format_output(self, volts: float) -> str:
        """Return the sensor's output as rig.toml spells it."""
        return f"{1000 * volts:z.6f} mV/V" if self.measurement == "bridge" else f"{volts:z.6f} V"

    @model_validator(mode="before")
    @classmethod
    def _apply_type_defaults(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        measurement = str(table.get("type", "voltage")).lower()
        if not (channel_type := _CHANNEL_TYPES.get(measurement)):
            raise ValueError(
                f"type cannot be {table['type']!r}. {suggest_nearest(measurement, _CHANNEL_TYPES)}"
            )
        if unused := sorted(table.keys() & _TYPE_KEYS - set(channel_type.keys.split())):
            raise ValueError(
                f"{unused[0]} is not a setting of type = {measurement!r}, whose settings are "
                f"{channel_type.keys.replace(' ', ', ')}."
            )
        return channel_type.defaults | table

    @field_validator("sensitivity", "zero_v", "range_v", "excitation", mode="before")
    @classmethod
    def _parse_for_type(cls, value: object, info: ValidationInfo) -> object:
        measurement = info.data.get("measurement", "voltage")
        with raise_as_invalid():
            if info.field_name == "sensitivity":
                return _parse_sensitivity(value, measurement)
            if info.field_name == "excitation":
                return units.convert_quantity(value, "V" if measurement == "bridge" else "A", "the value")
            return parse_output(value, measurement)

    @model_validator(mode="after")
    def _check_type(self) -> Self:
        is_encoder = self.measurement == "encoder"
        if is_encoder != self.input.rpartition("/")[2].startswith("ctr"):
            expected = 'a counter such as "ctr0"' if is_encoder else 'an analog input such as "ai0"'
            raise ValueError(f"input is {self.input!r}, but type = {self.measurement!r} needs {expected}.")
        if is_encoder and not self.pulses_per_revolution:
            raise ValueError("pulses_per_revolution is missing.")
        if self.measurement == "thermocouple" and not self.thermocouple:
            raise ValueError('thermocouple is missing. Give its type, such as thermocouple = "K".')
        if (roles := _CHANNEL_TYPES[self.measurement].roles) and self.role not in roles:
            raise ValueError(
                f"role is {self.role}, but type = {self.measurement!r} has {' or '.join(roles)}."
            )
        if self.coupling == "ac" and self.role in _STATIC_ROLES:
            raise ValueError(f"AC coupling removes the static value that the role {self.role} needs.")
        if self.coupling == "ac" and self.zero_v:
            raise ValueError(f"zero is {self.zero_v:g} V, but AC coupling removes the bias. Leave it out.")
        return self

    @model_validator(mode="after")
    def _check_role(self) -> Self:
        if (self.role, self.sensitivity.unit) == ("load", "g"):
            raise ValueError("its sensitivity is an accelerometer's. A load cell's is written like 0.5 mV/N.")
        if self.has_calibration and (kind := ROLE_KINDS.get(self.role)):
            try:
                units.get_si_factor(self.sensitivity.unit, kind)
            except RefusedError as error:
                raise ValueError(f"its sensitivity does not suit the role {self.role}. {error}") from None
        if abs(self.zero_v) >= self.range_v:
            zero, input_range = map(self.format_output, (self.zero_v, self.range_v))
            raise ValueError(f"its zero, {zero}, lies outside its range of {input_range}.")
        return self


class DaqSettings(Section):
    device: Annotated[str, require_pattern(r"[\w-]+", 'the name of a device, such as "Dev1"')]
    rate_hz: Rate = 10_000.0
    mains_hz: Rate = Field(50.0, ge=45, le=65)
    server: Annotated[
        str,
        require_pattern(
            r"(([\w.-]+|\[[0-9A-Fa-f:.]+\])(:\d+)?)?", 'a server\'s host:port, such as "[::1]:31763"'
        ),
        AfterValidator(_add_default_port),
    ] = ""
    channels: tuple[ChannelSettings, ...] = Field(min_length=1)

    @property
    def inputs(self) -> list[AnalogInput]:
        return [channel.analog_input for channel in self.channels]

    @property
    def bytes_per_s(self) -> float:
        """The data rate that a plan expects before the device is known. A module may have 24 bits."""
        is_16_bit = all(
            channel.measurement == "voltage" and "Mod" not in qualify_terminal(channel.input, self.device)
            for channel in self.channels
        )
        return self.rate_hz * len(self.channels) * (2 if is_16_bit else 4)

    def find_channel(self, name: str) -> ChannelSettings:
        for channel in self.channels:
            if channel.name.casefold() == name.casefold():
                return channel
        hint = suggest_nearest(name, (channel.name for channel in self.channels))
        raise RefusedError(f"There is no DAQ channel {name!r}. {hint}")

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if not MIN_RATE_HZ <= self.rate_hz <= MAX_RATE_HZ:
            raise ValueError(
                f"rate is {self.rate_hz:,.0f} Hz, outside {MIN_RATE_HZ} Hz to {MAX_RATE_HZ // 1000} kHz."
            )
        if len(self.channels) > MAX_CHANNELS:
            raise ValueError(f"there are {len(self.channels)} channels, and the limit is {MAX_CHANNELS}.")
        if all(channel.measurement == "encoder" for channel in self.channels):
            raise ValueError("an encoder is sampled on the analog inputs' clock, but there is no such input.")
        prefix = f"{self.device}/".casefold()
        for key, values in (
            ("name", [channel.name.casefold() for channel in self.channels]),
            ("input", [channel.input.casefold().removeprefix(prefix) for channel in self.channels]),
        ):
            if duplicates := [value for value in values if values.count(value) > 1]:
                raise ValueError(f"two channels have the {key} {duplicates[0]!r}.")
        return self
