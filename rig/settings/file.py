"""Reads rig.toml, and checks that its tables are consistent with each other."""

import tomllib
from collections.abc import Collection, Iterable
from functools import cached_property
from importlib.resources import files
from math import pi
from os import PathLike
from pathlib import Path
from typing import Self

from pydantic import PrivateAttr, ValidationError, model_validator

from acquisition.errors import RefusedError, prefix_refusal
from acquisition.signals import BUILT_IN_SIGNALS, Signal
from acquisition.tables.cells import detect_encoding
from rig.settings.fields import raise_as_invalid
from rig.settings.links import (
    ARM_WATCHDOG,
    FEED_WATCHDOG,
    FLAGS,
    LIFE,
    RELEASE_COMMANDS,
    STOP_COMMANDS,
    Conversion,
    LinkSettings,
)
from rig.settings.machine import HAND
from rig.settings.signals import AxisSpec, SignalSpec, resolve_signals
from rig.settings.tables import RigTables
from rig.settings.validation_errors import format_syntax_error, format_validation_error, suggest_nearest

MAX_BYTES = 1_000_000
MAX_SIGNAL_COUNT = 64
_RPM_SPELLINGS = ("rpm", "1/min", "rev/min", "r/min")


class Settings(RigTables):
    """A rig file whose tables are consistent, with its signals resolved."""

    _text: str = PrivateAttr("")

    @property
    def text(self) -> str:
        """The file as it was read, for the run's record."""
        return self._text

    @cached_property
    def signals(self) -> dict[str, SignalSpec]:
        """Every measured value by name, the axes included."""
        return resolve_signals(self)

    @cached_property
    def axes(self) -> dict[str, AxisSpec]:
        """Load, pressure and speed, then the custom axes."""
        return {name: spec for name, spec in self.signals.items() if isinstance(spec, AxisSpec)}

    @cached_property
    def link_signals(self) -> dict[str, Signal]:
        """Those that a link may name, which includes built-in ones without a source."""
        return BUILT_IN_SIGNALS | {name: spec.signal for name, spec in self.signals.items()}

    def get_conversions(self, link: LinkSettings) -> dict[str, Conversion]:
        """Return the conversion from the link's unit to SI, for each signal that has a unit there."""
        return {
            name: self.derive_conversion(self.link_signals[name], unit) for name, unit in link.units.items()
        }

    def get_channel_conversion(self, name: str) -> Conversion:
        """Return the conversion to SI from the unit of the DAQ channel that measures the signal `name`."""
        assert self.daq
        spec = self.signals[name]
        return self.derive_conversion(spec.signal, self.daq.find_channel(spec.channel).sensitivity.unit)

    def derive_conversion(self, signal: Signal, unit: str) -> Conversion:
        if signal.name == "speed" and unit.casefold() in _RPM_SPELLINGS:
            if not self.machine.drum_diameter_m:
                raise RefusedError(f"a speed in {unit} needs machine.drum_diameter, which is missing.")
            return Conversion(pi * self.machine.drum_diameter_m / 60)
        try:
            at_0, at_1 = (signal.parse_value(f"{number} {unit}" if unit else number) for number in (0.0, 1.0))
        except RefusedError:
            raise RefusedError(f"{unit!r} is not a unit of {signal.name}, such as {signal.unit!r}.") from None
        return Conversion(at_1 - at_0, at_0)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        with raise_as_invalid():
            self._check_link_names()
            if (count := len(self.machine.custom_axes) + len(self.signal_sections)) > MAX_SIGNAL_COUNT:
                raise RefusedError(f"there are {count} custom signals, and the limit is {MAX_SIGNAL_COUNT}.")
            for name, link in self.declared_links.items():
                self._check_link(link, f"{link.TABLE}.{name}")
            for spec in self.signals.values():
                self._check_source(spec)
            self._check_encoders()
            self._check_limits()
        return self

    def _check_link_names(self) -> None:
        names = [*self.scpi, *self.modbus, *self.opcua, HAND]
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise RefusedError(f"the link name {duplicates[0]!r} is already used. Give each link its own.")
        lines = [link.address for link in self.links.values() if link.is_exclusive]
        if duplicates := [address for address in lines if lines.count(address) > 1]:
            raise RefusedError(
                f"two links use {duplicates[0]}, which takes one connection. Join them into one."
            )
        for key, name in self._link_references.items():
            if name not in names:
                raise RefusedError(f"{key}.link: there is no link {name!r}. {suggest_nearest(name, names)}")

    def _check_link(self, link: LinkSettings, key: str) -> None:
        signals = self.link_signals
        commands = [*STOP_COMMANDS.values(), *RELEASE_COMMANDS.values(), ARM_WATCHDOG, FEED_WATCHDOG]
        _check_keys(link.read, [*signals, *FLAGS, LIFE], f"{key}.read")
        _check_keys(link.write, [*(f"set_{axis}" for axis in self.axes), *commands], f"{key}.write")
        _check_keys(link.units, signals, f"{key}.units")
        for name, signal in signals.items():
            if name in link.units:
                with prefix_refusal(f"{key}.units.{name}"):
                    self.derive_conversion(signal, link.units[name])
            elif signal.unit and (name in link.read or f"set_{name}" in link.write):
                raise RefusedError(f"{key}.units.{name} is missing, so the link's {name} has no unit.")

    def _check_source(self, spec: SignalSpec) -> None:
        name = spec.name
        key = f"machine.{name}" if name in self.axes else f"signals.{name}"
        if link := self.links.get(spec.link):
            table = f"{link.TABLE}.{spec.link}"
            if name in self.axes and f"set_{name}" not in link.write:
                raise RefusedError(f"{table}.write.set_{name} is missing, and {key} uses this link.")
            if name not in link.read:
                raise RefusedError(f"{table}.read.{name} is missing, and {key} uses this link.")
        if spec.channel and self.daq:
            channel = self.daq.find_channel(spec.channel)
            if name in BUILT_IN_SIGNALS and channel.role != name:
                raise RefusedError(
                    f"{key}.measured_by: the role of channel {channel.name!r} is {channel.role}, not {name}."
                )
            with prefix_refusal(f"{key}.measured_by: channel {channel.name!r}"):
                self.get_channel_conversion(name)

    def _check_encoders(self) -> None:
        for channel in self.daq.channels if self.daq else ():
            if (channel.measurement, channel.role) == ("encoder", "speed"):
                self.derive_conversion(self.axes["speed"].signal, channel.sensitivity.unit)

    def _check_limits(self) -> None:
        max_load, max_pressure = self.axes["load"].max, self.axes["pressure"].max
        if self.tire.min_pressure_pa >= max_pressure.value:
            raise RefusedError(f"tire.min_pressure must be below {max_pressure.key}.")
        if self.ramps.touch_load_n > max_load.value:
            raise RefusedError(f"ramps.touch_load must not be above {max_load.key}.")
        if self.interlocks.burst_rate_pa_s < 2 * self.ramps.pressure_pa_s:
            raise RefusedError(
                "interlocks.burst_rate must be at least twice ramps.pressure, or venting trips it."
            )


def _check_keys(keys: Iterable[str], valid_keys: Collection[str], table: str) -> None:
    for key in keys:
        if key not in valid_keys:
            raise RefusedError(
                f"{table}.{key} is not a setting. {suggest_nearest(key, valid_keys)} "
                "A new name must be declared as [machine.NAME] or [signals.NAME]."
            )


def load_settings(path: str | PathLike[str]) -> Settings:
    """Return the settings in a rig file. An error is refused with its key and the nearest valid one."""
    path = Path(path)
    if not path.is_file():
        raise RefusedError(f"There is no rig file {path}. `tirerig init DIR` writes one to start from.")
    if path.stat().st_size > MAX_BYTES:
        raise RefusedError(f"{path} is over {MAX_BYTES // 1_000_000} MB, the limit for a rig file.")
    with prefix_refusal(str(path)):
        text = path.read_text(encoding=detect_encoding(path.read_bytes()))
    return parse_settings(text.removeprefix("\ufeff"), str(path))


def parse_settings(text: str, source: str = "rig.toml") -> Settings:
    """Return the settings in a rig file's text. Relative paths in it count from the directory of `source`."""
    try:
        settings = Settings.model_validate(tomllib.loads(text), context={"directory": Path(source).parent})
    except tomllib.TOMLDecodeError as error:
        raise RefusedError(f"{source} is not valid TOML: {format_syntax_error(error, text)}") from None
    except ValidationError as error:
        raise RefusedError(f"{source}: {format_validation_error(error, Settings)}") from None
    settings._text = text
    return settings


def read_template() -> str:
    """Return the commented rig.toml that `init` writes, which is also the default simulated rig."""
    parts = ("instruments.toml", "control.toml")
    return "\n".join(files(__package__).joinpath(part).read_text(encoding="utf-8") for part in parts)
