"""Named signals: the built-in ones, their conversion to and from SI, and the rules for further names."""

from __future__ import annotations

import keyword
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, TypeVar

from numpy.typing import NDArray

from acquisition import units
from acquisition.display_units import get_display_unit
from acquisition.errors import RefusedError

Value = TypeVar("Value", float, NDArray[Any])


class _Conversion(NamedTuple):
    """SI value = display value * scale + offset."""

    si_unit: str
    scale: float
    offset: float = 0.0


_BUILT_IN_CONVERSIONS = {  # These spare the built-in signals the 0.3 s that pint needs to start.
    "kgf": _Conversion("N", units.N_PER_KGF),
    "kPa": _Conversion("Pa", units.PA_PER_KPA),
    "km/h": _Conversion("m/s", units.M_S_PER_KMH),
    "degC": _Conversion("K", 1.0, 273.15),
    "mm": _Conversion("m", 1e-3),
    "N": _Conversion("N", 1.0),
    "kN": _Conversion("N", 1e3),
    "lbf": _Conversion("N", 4.4482216152605),
    "bar": _Conversion("Pa", 1e5),
    "psi": _Conversion("Pa", 6894.757293168362),
    "mph": _Conversion("m/s", 0.44704),
    "degF": _Conversion("K", 5 / 9, 459.67 * 5 / 9),
    "in": _Conversion("m", 0.0254),
}
_DECIMAL_COUNTS = {"N": 0, "kN": 3, "bar": 3, "psi": 2, "in": 3}  # Other units of built-in signals have 1.
_DERIVED_SI_UNITS = ("N", "Pa", "N*m", "W", "V", "N/m")

MAX_NAME_LENGTH = 40
_NAME = re.compile(r"(?!\d)[^\W_]+(?:_[^\W_]+)*")
_RESERVED_SUFFIXES = ("_set", "_mean", "_sd")
_RESERVED_WORDS = (
    # Columns of readings, exports and estimates
    "sample time time_s age age_s machine_load machine_load_n load_n pressure_pa speed_m_s load_set_n "
    "pressure_set_pa speed_set_m_s temperature_k travel_m recording role started faults simulated status "
    # Columns of import lists and matrices, and arguments of the script API
    "file rate label group tire sensor duration repeats check self typed where setpoints estimates "
    # Flags of the machine's links
    "retracted supply_shut local emergency_stop watchdog_tripped life"
)
RESERVED_NAMES = frozenset(_RESERVED_WORDS.split())


@dataclass(frozen=True)
class Signal:
    """A slow quantity that is recorded under its name. Values are SI in code, and in `unit` in files."""

    name: str
    unit: str
    is_axis: bool = False  # An axis also has a setpoint.

    @property
    def si_unit(self) -> str:
        return _get_conversion(self.unit).si_unit

    @property
    def displayed(self) -> Signal:
        """This signal in its display unit: for screens, plots and reports, but never for files."""
        unit = get_display_unit(self.unit)
        return self if unit == self.unit else replace(self, unit=unit)

    @property
    def header(self) -> str:
        """The column header in a table, such as `temperature [degC]`."""
        return f"{self.name} [{self.unit}]" if self.unit else self.name

    def to_si(self, value: Value) -> Value:
        _, scale, offset = _get_conversion(self.unit)
        return value * scale + offset

    def from_si(self, si_value: Value) -> Value:
        _, scale, offset = _get_conversion(self.unit)
        return (si_value - offset) / scale

    def difference_to_si(self, difference: Value) -> Value:
        """Convert a tolerance, ramp or deviation, to which the unit's offset does not apply."""
        return difference * _get_conversion(self.unit).scale

    def difference_from_si(self, si_difference: Value) -> Value:
        return si_difference / _get_conversion(self.unit).scale

    def parse_value(self, value: object, parameter: str = "", *, is_difference: bool = False) -> float:
        """Convert a pint quantity, or text such as `2 deg`, to SI. Errors name `parameter`."""
        parameter = parameter or self.name
        if self.name in BUILT_IN_KINDS:
            return units.convert_quantity(value, self.si_unit, parameter, difference=is_difference)
        unit = _parse_unit(self.unit)
        if isinstance(value, int | float) and self.unit in ("", "-", "1"):
            value = units.get_registry().Quantity(value)
        magnitude = units.convert_quantity(value, unit, parameter, difference=is_difference)
        return self.difference_to_si(magnitude) if is_difference else self.to_si(magnitude)

    def to_quantity(self, si_value: float) -> units.Quantity:
        """Return a pint quantity in `unit`."""
        return units.get_registry().Quantity(self.from_si(si_value), _parse_unit(self.unit))

    def round_value(self, si_value: float) -> float:
        """Return the value in `unit`, to a built-in signal's resolution or else four significant digits."""
        value = self.from_si(si_value)
        if self.name in BUILT_IN_SIGNALS:
            return round(value, _DECIMAL_COUNTS.get(self.unit, 1))
        return float(f"{round(value, 12):.4g}")

    def format_value(self, si_value: float) -> str:
        """Return text such as `300 kgf`, in the display unit."""
        signal = self.displayed
        return f"{signal.round_value(si_value):zg} {signal.unit}".rstrip()


LOAD = Signal("load", "kgf", is_axis=True)
PRESSURE = Signal("pressure", "kPa", is_axis=True)
SPEED = Signal("speed", "km/h", is_axis=True)
TEMPERATURE = Signal("temperature", "degC")
TRAVEL = Signal("travel", "mm")
BUILT_IN_SIGNALS = {signal.name: signal for signal in (LOAD, PRESSURE, SPEED, TEMPERATURE, TRAVEL)}
BUILT_IN_KINDS: dict[str, units.Kind] = {
    "load": "load",
    "pressure": "pressure",
    "speed": "speed",
    "temperature": "temperature",
    "travel": "length",
}


def convert_for_display(value: Value, unit: str, *, is_difference: bool = False) -> tuple[Value, str]:
    """Convert a value in `unit`, such as `kgf` or `N/mm`, and return it with its display unit.

    A ratio of two units of one kind, such as `N/kN`, and a unit without a display choice stay as they are.
    """
    signal = Signal("", unit)
    if (displayed := signal.displayed) is not signal:
        if is_difference:
            return displayed.difference_from_si(signal.difference_to_si(value)), displayed.unit
        return displayed.from_si(signal.to_si(value)), displayed.unit
    numerator, _, denominator = (part.strip() for part in unit.partition("/"))
    upper, lower = (_BUILT_IN_CONVERSIONS.get(part) for part in (numerator, denominator))
    if not (upper and lower) or upper.si_unit == lower.si_unit:
        return value, unit
    (upper_scale, numerator), (lower_scale, denominator) = (
        convert_for_display(1.0, part, is_difference=True) for part in (numerator, denominator)
    )
    return value * upper_scale / lower_scale, f"{numerator}/{denominator}"


def convert_result_name(name: str) -> str:
    """Convert the condition in a result's name, as in `stiffness at 200 kPa`, to the display unit."""

    def convert_condition(match: re.Match[str]) -> str:
        value, unit = convert_for_display(float(match[1]), match[2])
        return match[0] if unit == match[2] else f"{float(f'{value:.4g}'):g} {unit}"

    return re.sub(r"(?<=\bat )(-?\d+(?:\.\d+)?) ([^\s,;)]+)", convert_condition, name)


def merge_signals(*groups: Iterable[Signal]) -> dict[str, Signal]:
    """Return the built-in signals followed by those of `groups`, by name. The first definition is kept."""
    merged = dict(BUILT_IN_SIGNALS)
    for signal in (signal for group in groups for signal in group):
        first = merged.setdefault(signal.name, signal)
        if signal.is_axis and not first.is_axis:
            merged[signal.name] = replace(first, is_axis=True)
    return merged


def check_signal_name(name: str) -> None:
    """Refuse a name for a further signal that is malformed or collides with a built-in column or keyword."""
    if not _NAME.fullmatch(name) or name != name.lower() or len(name) > MAX_NAME_LENGTH:
        raise RefusedError(
            f"The signal name {name!r} must be up to {MAX_NAME_LENGTH} lower-case letters, digits and "
            "single underscores, beginning with a letter, such as oil_temperature."
        )
    if name in BUILT_IN_SIGNALS or name in RESERVED_NAMES or keyword.iskeyword(name):
        raise RefusedError(f"The signal name {name!r} is a built-in column or keyword. Choose another name.")
    if name.endswith(_RESERVED_SUFFIXES) or name.startswith("set_"):
        raise RefusedError(
            f"The signal name {name!r} collides with derived columns and commands: it may not begin with "
            f"set_ or end in {', '.join(_RESERVED_SUFFIXES)}. Choose another name."
        )


def check_signal(signal: Signal) -> None:
    """Refuse a further signal whose name is not allowed or whose unit is unknown."""
    check_signal_name(signal.name)
    try:
        _parse_unit(signal.unit)
    except RefusedError as error:
        raise RefusedError(f"The unit of signal {signal.name!r}: {error}") from None


def _parse_unit(text: str) -> Any:
    return units.get_registry().Unit("") if text in ("", "-", "1") else units.parse_unit(text)


@cache
def _get_conversion(text: str) -> _Conversion:
    """A unit that is unknown (Shore A) or not linear (dB) has no SI form, so its values stay as they are."""
    if text in _BUILT_IN_CONVERSIONS:
        return _BUILT_IN_CONVERSIONS[text]
    try:
        return _derive_conversion(_parse_unit(text))
    except RefusedError:
        return _Conversion(text, 1.0)


@cache
def _derive_conversion(unit: Any) -> _Conversion:
    make_quantity = units.get_registry().Quantity
    zero, unity, large = (make_quantity(value, unit).to_base_units() for value in (0.0, 1.0, 1024.0))
    scale = float(f"{(large.magnitude - zero.magnitude) / 1024:.15g}") if zero.magnitude else unity.magnitude
    if not math.isclose(unity.magnitude - zero.magnitude, scale):
        return _Conversion(f"{unit:~C}", 1.0)
    derived = (
        name for name in _DERIVED_SI_UNITS if make_quantity(1, name).to_base_units().units == unity.units
    )
    return _Conversion(next(derived, f"{unity.units:~C}"), scale, zero.magnitude)
