"""Units as tire laboratories write them, and conversion of quantities and typed text to floats.

Conversions follow laboratory usage where pint alone does not: a mass given for a force is its weight, one
revolution per second is 1 Hz, and an angle is not interchangeable with a ratio.
"""

from __future__ import annotations

import math
import re
import unicodedata
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypeGuard

from acquisition.errors import RefusedError, prefix_refusal
from acquisition.quantity_syntax import QuantityText, format_list, split_quantities, split_quantity

if TYPE_CHECKING:
    import pint

    from acquisition.blocks import Floats

N_PER_KGF = 9.80665
PA_PER_KPA = 1000.0
M_S_PER_KMH = 1 / 3.6

Kind = Literal[
    "load",
    "pressure",
    "speed",
    "duration",
    "rate",
    "temperature",
    "length",
    "acceleration",
    "strain",
    "angle",
    "voltage",
]
Quantity: TypeAlias = "pint.Quantity[Any]"


class _KindUnits(NamedTuple):
    si_unit: str
    example: str


_KINDS: dict[Kind, _KindUnits] = {
    "load": _KindUnits("N", "300 kgf"),
    "pressure": _KindUnits("Pa", "200 kPa"),
    "speed": _KindUnits("m/s", "50 km/h"),
    "duration": _KindUnits("s", "60 s"),
    "rate": _KindUnits("Hz", "10 kHz"),
    "temperature": _KindUnits("K", "38 degC"),
    "length": _KindUnits("m", "340 mm"),
    "acceleration": _KindUnits("m/s**2", "100 g"),
    "strain": _KindUnits("m/m", "150 µm/m"),
    "angle": _KindUnits("rad", "2 deg"),
    "voltage": _KindUnits("V", "1.65 V"),
}

# These pint units, and those below with their further spellings, match in any letter case.
_CASELESS_UNITS = "daN kN lbf kg Pa hPa MPa mbar mph ms min kHz m cm mm km K mV rad W kW"
_ALIASES = {
    "N": "newtons",
    "kgf": "kp kg-f",
    "lb": "lbs",
    "kPa": "kpag kpa(g)",
    "bar": "barg bar(g) barü",
    "psi": "psig psi(g)",
    "kph": "km/h kmh kmph km/hr",
    "s": "sec secs seconds",
    "h": "hr hrs",
    "Hz": "s/s sa/s sps samples/s",
    "kilohertz": "ks/s ksa/s ksps",
    "rpm": "r/min rev/min u/min tr/min",
    "degC": "°c c celsius",
    "degF": "°f f fahrenheit",
    "gravity": "g",
    "milligravity": "mg",
    "um/m": "με ue microstrain μstrain",
    "deg": "° degrees",
    "V": "volt volts",
    "uV": "μv",
    "ohm": "ohms",
}
_SPELLINGS = {name.casefold(): name for name in _CASELESS_UNITS.split()} | {
    spelling.casefold(): name for name, aliases in _ALIASES.items() for spelling in (name, *aliases.split())
}
_CASE_SENSITIVE_SPELLINGS = {"Nm": "N*m", "NM": "N*m", "kNm": "kN*m", "daNm": "daN*m"}  # pint: a yarn count
_FORMATTED_NAMES = {"kph": "km/h", "g": "gram", "mg": "milligram", "g_0": "g", "mg_0": "mg"}
_OTHER_COMMON_UNITS = (
    "- 1 % a ma mv/v μm/m mm/m m/m μm um μs us ns rad/s deg/s °/s 1/min m/s m/s2 m/s^2 m/s² m/s/s mm/s "
    "nm n·m db counts d"
)
_COMMON_UNITS = (_SPELLINGS.keys() - {"f", "gravity"}) | set(_OTHER_COMMON_UNITS.split())
# Names joined by * or /, with one-digit exponents: pint would evaluate any arithmetic expression.
_NAME = r"(?:[^\W\d]|[°%])+"
_FACTOR = rf"({_NAME})(?: ?(?:\^|\*\*) ?(-?\d)|(-?\d))?"
_UNIT_EXPRESSION = re.compile(rf"(?:1 ?/ ?)?{_FACTOR}(?: ?[*/] ?{_FACTOR}){{0,3}}")
_ABSOLUTE_PRESSURE = re.compile(r"(psi|bar|kpa)\(?(a|abs)\)?")
_UNIT_PUNCTUATION = str.maketrans("º˚·⋅×−", "°°***-")
_MAX_UNIT_LENGTH = 60


@cache
def get_registry() -> pint.UnitRegistry[Any]:
    """Return the shared pint registry. It is built on first use: in 0.2 s, or in 0.02 s from pint's cache."""
    import pint

    try:
        return pint.UnitRegistry(cache_folder=":auto:")
    except Exception:  # The cache is read-only, damaged, or being written by another process.
        return pint.UnitRegistry()


def is_common_unit(text: str) -> bool:
    """Return whether `text` is a common unit, which distinguishes `load (kN)` from `load (left)`."""
    return text.casefold().replace(" ", "") in _COMMON_UNITS


def is_quantity(value: object) -> TypeGuard[Quantity]:
    """Return whether `value` is a quantity of any pint registry."""
    import pint

    return isinstance(value, pint.Quantity)


def get_example(kind: Kind) -> str:
    return _KINDS[kind].example


@lru_cache(maxsize=1024)
def parse_unit(text: str, kind: Kind | None = None) -> pint.Unit:
    """Parse a unit, with laboratory spellings such as `KPH`, `psig`, and `g` for standard gravity.

    `kind` only selects the example in the error message.
    """
    import pint

    expression = unicodedata.normalize("NFKC", text.translate(_UNIT_PUNCTUATION)).replace("−", "-").strip()
    expression = re.sub(r"^/", "1/", re.sub(r"(?<=N)[ .-](?=m$)", "*", expression))
    compact = expression.casefold().replace(" ", "")
    if _ABSOLUTE_PRESSURE.fullmatch(compact):
        raise RefusedError(f"{text!r} is an absolute pressure. Give the gauge pressure.")
    if compact in _SPELLINGS and not re.fullmatch(r"m [a-z]", expression):  # `m s` is not `ms`
        return get_registry().Unit(_SPELLINGS[compact])
    if len(expression) <= _MAX_UNIT_LENGTH and _UNIT_EXPRESSION.fullmatch(expression):
        try:
            return get_registry().Unit(re.sub(_FACTOR, _translate_factor, expression))
        except (pint.PintError, TypeError, ValueError, KeyError):
            pass
    hint = f" A {kind} is written like {get_example(kind)}." if kind else ""
    raise RefusedError(f"{text!r} is not a known unit.{hint}")


def parse_quantity(text: str, kind: Kind | None = None) -> Quantity:
    """Parse one quantity, such as `25.6kHz`, `2,2 bar` or `2'500 N`, in the unit that was typed."""
    expected = f"a number with a unit, such as {get_example(kind)}" if kind else "a number with a unit"
    return _make_quantity(split_quantity(text, expected), kind, f"{text!r} is not {expected}.")


def parse_quantities(text: str) -> list[Quantity]:
    """Parse a list, such as `150; 270 kgf` or `2 kN, 400 kgf`, in the units that were typed."""
    error = f"{text!r} has a value that is not a number with a unit."
    return [_make_quantity(item, None, error) for item in split_quantities(text)]


def to_si(value: object, kind: Kind, name: str | None = None) -> float:
    """Convert a quantity, or its text, to a finite SI float. `name` begins the error message."""
    return convert_quantity(value, _KINDS[kind].si_unit, name or kind)


def convert_quantity(
    value: object, target_unit: str | pint.Unit, name: str = "The value", *, difference: bool = False
) -> float:
    """Convert a quantity of any dimension and registry, or its text, to a finite float in `target_unit`.

    With `difference`, as for a tolerance, a temperature's offset is not applied: 2 degC is 2 K.
    """
    if type(value) is get_registry().Quantity and isinstance(value.magnitude, int | float):
        with suppress(RefusedError, OverflowError):  # The general case below words the error.
            if math.isfinite(result := value.magnitude * _find_factor(value.units, target_unit)):
                return float(result)
    if is_quantity(value) and getattr(value.magnitude, "ndim", 0) > 0:
        raise RefusedError(f"{name} is {format_quantity(value)}, but must be one number with its unit.")
    return float(convert_array(value, target_unit, name, difference=difference))


def convert_array(
    value: object, target_unit: str | pint.Unit, name: str = "The value", *, difference: bool = False
) -> Floats:
    """Convert as `convert_quantity` does, for a quantity whose magnitude may be an array."""
    import numpy as np
    import pint

    target = parse_unit(target_unit) if isinstance(target_unit, str) else target_unit
    kind = _find_kind(target)
    with prefix_refusal(name):
        quantity = parse_quantity(value, kind) if isinstance(value, str) else value
    if not is_quantity(quantity):
        raise RefusedError(
            f"{name} is {value!r}, which has no unit. Give one, as in {_format_example(target)}."
        )
    source = localize_quantity(quantity)
    if difference or _is_temperature_difference(target):
        source = source - get_registry().Quantity(0, source.units)
        target = (get_registry().Quantity(0, target) - get_registry().Quantity(0, target)).units
    try:
        bridge = _find_bridge(source.units, target)
        result = np.asarray((source if bridge is None else source * bridge).m_as(target), float)
    except pint.PintError:
        problem = f"is not {'an' if kind[0] == 'a' else 'a'} {kind}" if kind else "is not a quantity"
        raise RefusedError(
            f"{name} is {format_quantity(source)}, which {problem} like {_format_example(target)}."
        ) from None
    except (TypeError, ValueError, OverflowError):
        result = np.asarray(math.nan)
    if not np.isfinite(result).all():
        raise RefusedError(f"{name} is {quantity:~}, which is not a finite number.")
    return result


def convert_ramp(value: object, target_unit: str, name: str = "The ramp") -> float:
    """Convert a rate of change, such as `50 kgf/s` or `2 degC/min`, to `target_unit` per second."""
    with prefix_refusal(name):
        quantity = parse_quantity(value) if isinstance(value, str) else value
    try:
        if is_quantity(quantity):
            change = localize_quantity(quantity) * get_registry().Quantity(1, "s")
            return convert_quantity(change, target_unit, name, difference=True)
    except (RefusedError, TypeError):  # pint's error for arithmetic on degC is a TypeError
        pass
    kind = _find_kind(parse_unit(target_unit))
    amount = get_example(kind) if kind else f"1 {target_unit}"
    raise RefusedError(f'{name} is {value!r}, which is not a rate of change such as "{amount}/s".')


@cache
def get_si_factor(text: str, kind: Kind) -> float:
    """Return the factor from the unit `text` to SI. Not valid for units with an offset."""
    return to_si(get_registry().Quantity(1.0, parse_unit(text, kind)), kind, f"The unit {text!r}")


def localize_quantity(quantity: Quantity) -> Quantity:
    """Return a quantity of any pint registry as one of the shared registry."""
    if isinstance(quantity, get_registry().Quantity):
        return quantity
    if not all(name in get_registry() for name, _ in quantity.unit_items()):
        quantity = quantity.to_root_units()
    return get_registry().Quantity.from_tuple(quantity.to_tuple())


def format_unit(units: pint.Unit | Any) -> str:
    """Format a unit as text that parses to the same unit."""
    return re.sub(r"\w+", lambda name: _FORMATTED_NAMES.get(name[0], name[0]), f"{units:~C}")


def format_quantity(quantity: Quantity, digits: int = 12) -> str:
    """Format a scalar or array quantity as text that has one interpretation: `1.5; 2.5 kN`."""
    import numpy as np

    unit_text = format_unit(quantity.units)
    return format_list([QuantityText(number, unit_text) for number in np.ravel(quantity.magnitude)], digits)


def _translate_factor(factor: re.Match[str]) -> str:
    name, exponent = factor[1], factor[2] or factor[3]
    name = _CASE_SENSITIVE_SPELLINGS.get(name) or _SPELLINGS.get(name.casefold(), name)
    return f"({name})**{exponent}" if exponent else f"({name})"


def _make_quantity(item: QuantityText, kind: Kind | None, missing_unit_error: str) -> Quantity:
    if not item.unit:
        raise RefusedError(missing_unit_error)
    return get_registry().Quantity(item.magnitude, parse_unit(item.unit, kind))


def _format_example(target: Any) -> str:
    kind = _find_kind(target)
    return get_example(kind) if kind else f"1 {format_unit(target)}"


@lru_cache(maxsize=1024)
def _is_temperature_difference(target: Any) -> bool:
    return "delta_" in str(target)


def _get_angle_exponent(units: Any) -> Any:
    return dict(get_registry().Quantity(1.0, units).to_root_units().unit_items()).get("radian", 0)


@lru_cache(maxsize=1024)
def _find_factor(source: Any, target: Any) -> float:
    """Return the factor between two units, or NaN if the conversion is not a multiplication."""
    zero, unity, double = convert_array(get_registry().Quantity([0.0, 1.0, 2.0], source), target)
    return float(unity) if not zero and double == 2 * unity else math.nan


@lru_cache(maxsize=1024)
def _find_kind(target: Any) -> Kind | None:
    """Return the kind that has the dimension of `target`, for error messages."""
    for kind, (si_unit, _) in _KINDS.items():
        same_angle = _get_angle_exponent(si_unit) == _get_angle_exponent(target)
        if same_angle and target.is_compatible_with(get_registry().Unit(si_unit)):
            return kind
    return None


@lru_cache(maxsize=1024)
def _find_bridge(source: Any, target: Any) -> Quantity | None:
    """Return the factor that laboratory usage implies between two units, or None if there is none."""
    import pint

    make = get_registry().Quantity
    if source.dimensionality != target.dimensionality:
        if source.dimensionality.get("[mass]") != 1:
            return None
        gravity = make(N_PER_KGF, "m/s**2")
        is_weight = (source * gravity.units).dimensionality == target.dimensionality
        return gravity if is_weight else 1 / gravity
    excess_angle = _get_angle_exponent(source) - _get_angle_exponent(target)
    if excess_angle and source.dimensionless:
        raise pint.DimensionalityError(source, target)
    if excess_angle and source.is_compatible_with(get_registry().Unit("Hz")):
        return make(math.tau**-excess_angle)
    return None
