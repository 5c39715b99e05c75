"""Every axis and signal of a rig in one form, whether it is built in or declared in rig.toml."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, nan
from typing import NamedTuple

from acquisition import units
from acquisition.errors import RefusedError, prefix_refusal
from acquisition.signals import LOAD, PRESSURE, SPEED, TEMPERATURE, TRAVEL, Signal, check_signal
from rig.settings.links import FLAGS, LIFE
from rig.settings.machine import HAND, CustomAxisSection, SignalSection
from rig.settings.tables import RigTables


class Limit(NamedTuple):
    value: float
    key: str  # The key of rig.toml that sets it; empty if none does.


NO_MIN, NO_MAX = Limit(-inf, ""), Limit(inf, "")


@dataclass(frozen=True)
class SignalSpec:
    """A measured value with its source and limits, in SI."""

    signal: Signal
    link: str  # The name of a link, HAND, or empty for a signal that only the DAQ measures.
    channel: str  # The DAQ channel that measures it, or empty.
    min: Limit
    max: Limit

    @property
    def name(self) -> str:
        return self.signal.name

    @property
    def is_manual(self) -> bool:
        return self.link == HAND

    @property
    def has_limit(self) -> bool:
        return bool(self.min.key or self.max.key)


@dataclass(frozen=True)
class AxisSpec(SignalSpec):
    """A signal with a setpoint."""

    ramp: float  # Per second.
    tolerance: float
    rest: float  # NaN for pressure, which a stop leaves as it is.


def resolve_signals(settings: RigTables) -> dict[str, SignalSpec]:
    """Return the built-in signals that have a source, then the custom axes, then the custom signals."""
    specs = {spec.name: spec for spec in _resolve_built_ins(settings)}
    tables = ("machine", settings.machine.custom_axes), ("signals", settings.signal_sections)
    for table, sections in tables:
        for name, section in sections.items():
            with prefix_refusal(key := f"{table}.{name}"):
                spec = _resolve_custom(settings, name, section, key)
            if specs.setdefault(name, spec) is not spec:
                raise RefusedError(f"signals.{name} has the same name as the axis machine.{name}.")
    return specs


def _resolve_built_ins(settings: RigTables) -> Iterator[SignalSpec]:
    machine, limits, tire, sensor = settings.machine, settings.limits, settings.tire, settings.sensor
    ramps, settling = settings.ramps, settings.settling
    max_load = _find_lowest("max_load", limits=limits.max_load_n, tire=tire.max_load_n)
    max_pressure = _find_lowest("max_pressure", limits=limits.max_pressure_pa, tire=tire.max_pressure_pa)
    max_speed = _find_lowest(
        "max_speed", limits=limits.max_speed_m_s, tire=tire.max_speed_m_s, sensor=sensor.max_speed_m_s
    )
    for signal, section, maximum, ramp, tolerance, rest in (
        (LOAD, machine.load, max_load, ramps.load_n_s, settling.load_n, 0.0),
        (PRESSURE, machine.pressure, max_pressure, ramps.pressure_pa_s, settling.pressure_pa, nan),
        (SPEED, machine.speed, max_speed, ramps.speed_m_s2, settling.speed_m_s, 0.0),
    ):
        channel = _resolve_channel(settings, section.measured_by, f"machine.{signal.name}.measured_by")
        yield AxisSpec(signal, section.link, channel, Limit(0.0, ""), maximum, ramp, tolerance, rest)

    max_temperature = _find_lowest(
        "max_temperature", tire=tire.max_temperature_k, sensor=sensor.max_temperature_k
    )
    max_travel = _find_lowest("max_travel", limits=limits.max_travel_m)
    for signal, maximum in ((TEMPERATURE, max_temperature), (TRAVEL, max_travel)):
        links = [name for name, link in settings.links.items() if signal.name in link.read]
        link_name = machine.load.link if machine.load.link in links else next(iter(links), "")
        channels = settings.daq.channels if settings.daq else ()
        channel = next((channel.name for channel in channels if channel.role == signal.name), "")
        if link_name or channel:
            yield SignalSpec(signal, link_name, channel, NO_MIN, maximum)


def _find_lowest(key: str, **values_by_table: float | None) -> Limit:
    limits = [Limit(value, f"{table}.{key}") for table, value in values_by_table.items() if value is not None]
    return min(limits, default=NO_MAX)


def _resolve_channel(settings: RigTables, name: str, key: str) -> str:
    """Return the channel's name as `[daq]` spells it."""
    if not name:
        return ""
    if not settings.daq:
        raise RefusedError(f"{key} names a DAQ channel, but there is no [daq].")
    with prefix_refusal(key):
        return settings.daq.find_channel(name).name


def _resolve_custom(
    settings: RigTables, name: str, section: CustomAxisSection | SignalSection, key: str
) -> SignalSpec:
    channel = _resolve_channel(settings, section.measured_by, "measured_by")
    if not (section.link or channel):
        raise RefusedError('it has no source. Give link = "NAME", link = "hand" or measured_by = "CHANNEL".')
    if name in (*FLAGS, LIFE):
        raise RefusedError(f"The signal name {name!r} is a link's built-in flag. Choose another name.")
    signal = Signal(name, _find_display_unit(settings, name, section), isinstance(section, CustomAxisSection))
    check_signal(signal)
    minimum, maximum = (
        default if text is None else Limit(signal.parse_value(text, bound), f"{key}.{bound}")
        for bound, text, default in (("min", section.min, NO_MIN), ("max", section.max, NO_MAX))
    )
    if minimum.value >= maximum.value:
        raise RefusedError(f"min ({section.min}) must be below max ({section.max}).")
    if isinstance(section, SignalSection):
        return SignalSpec(signal, section.link, channel, minimum, maximum)

    rest = signal.parse_value(section.rest, "rest")
    if not minimum.value <= rest <= maximum.value:
        raise RefusedError(f"rest ({section.rest}) must be from min ({section.min}) to max ({section.max}).")
    ramp = signal.difference_to_si(units.convert_ramp(section.ramp, signal.unit, "ramp"))
    tolerance = signal.parse_value(section.tolerance, "tolerance", is_difference=True)
    if ramp <= 0 or tolerance <= 0:
        raise RefusedError(f"ramp ({section.ramp}) and tolerance ({section.tolerance}) must be above 0.")
    return AxisSpec(signal, section.link, channel, minimum, maximum, ramp, tolerance, rest)


def _find_display_unit(settings: RigTables, name: str, section: CustomAxisSection | SignalSection) -> str:
    """Return `unit` if it is given, else the unit that a limit is written in, else the source's unit."""
    if section.unit is not None:
        return section.unit
    for limit in (section.max, section.min):
        if match := re.fullmatch(r"[-+−\d\s.,']++(?:[eE][-+]?\d+)?+\s*([^-+\d\s.,'].*?)\s*", str(limit)):
            return match[1]
    if (link := settings.links.get(section.link)) and name in link.units:
        return link.units[name]
    if section.measured_by and settings.daq:
        return settings.daq.find_channel(section.measured_by).sensitivity.unit
    raise RefusedError('unit is missing, and its source gives none. Write unit = "" for a plain number.')
