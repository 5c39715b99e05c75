"""Formats signal values, times and names in the same way for the terminal, the console and the report."""

import math
import re
from collections.abc import Iterable
from datetime import datetime

from acquisition.blocks import Conditions
from acquisition.signals import Signal, convert_for_display, convert_result_name
from rig.control.run_record import Result

# The smallest step that is displayed, in SI: about 0.1 kgf, 0.1 kPa, 0.1 km/h, 0.1 K and 0.1 mm.
_RESOLUTIONS = {"load": 1.0, "pressure": 100.0, "speed": 0.03, "temperature": 0.1, "travel": 1e-4}
_SIGNIFICANT_DIGITS = 4
_UNIT_SYMBOLS = {"degC": "°C", "degF": "°F"}
_KEY_UNITS = {  # by the suffix of a stored key
    unit.lower().replace("/", ""): unit for unit in ("kgf", "kPa", "km/h", "Hz", "s", "mm", "deg", "degC")
}


def count_decimals(signal: Signal, full_scale_si: float) -> int:
    """Return the decimals of a built-in signal's resolution, else of four digits of `full_scale_si`."""
    if signal.name in _RESOLUTIONS:
        return max(round(-math.log10(signal.displayed.difference_from_si(_RESOLUTIONS[signal.name]))), 0)
    full_scale = abs(signal.displayed.from_si(full_scale_si))
    exponent = math.floor(math.log10(full_scale)) if 1e-9 < full_scale < math.inf else 0
    return max(_SIGNIFICANT_DIGITS - 1 - exponent, 0)


def format_unit(signal: Signal) -> str:
    return _UNIT_SYMBOLS.get(signal.displayed.unit, signal.displayed.unit)


def format_number(signal: Signal, value_si: float | None, full_scale_si: float | None = None) -> str:
    """Return the value in the display unit with a fixed number of decimals, or a dash if it is unknown."""
    if value_si is None or math.isnan(value_si):
        return "–"
    decimals = count_decimals(signal, value_si if full_scale_si is None else full_scale_si)
    return f"{signal.displayed.from_si(value_si):z.{decimals}f}"


def format_conditions(conditions: Conditions, signals: dict[str, Signal]) -> list[str]:
    """Return texts such as `300 kgf` and `camber 2 deg`. Only further signals need their name."""
    return [
        ("" if name in _RESOLUTIONS else f"{name} ") + signals[name].format_value(value)
        for name, value in conditions.to_mapping().items()
        if name in signals and value is not None and not math.isnan(value)
    ]


def format_clock(seconds: float, decimals: int = 0) -> str:
    """Return a duration as H:MM:SS."""
    minutes, seconds = divmod(round(seconds, decimals), 60)
    return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:0{2 + bool(decimals) + decimals}.{decimals}f}"


def format_label(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


def format_header(signal: Signal) -> str:
    return (
        f"{format_label(signal.name)} [{format_unit(signal)}]" if signal.unit else format_label(signal.name)
    )


def format_result(value: float) -> str:
    """Return a number with six significant digits, and with all digits before the decimal point."""
    return f"{value:z.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:z.6g}"


def describe_result(result: Result) -> tuple[str, str]:
    """Return a script's result as its name and its value ± standard uncertainty, in the display units."""
    value, unit = convert_for_display(result.value, result.unit)
    text = format_result(value)
    if result.uncertainty is not None:
        uncertainty, _ = convert_for_display(result.uncertainty, result.unit, is_difference=True)
        text += f" ± {format_result(float(f'{uncertainty:.2g}'))}"
    return convert_result_name(result.name), f"{text} {_UNIT_SYMBOLS.get(unit, unit)}".rstrip()


def format_parameter(text: str) -> str:
    """Shorten the 12 digits with which a converted quantity is stored. Other text stays as it is."""
    if match := re.fullmatch(r"(-?[\d.]+(?:; -?[\d.]+)*)( [^\d\s]\S*)", text):
        return re.sub(r"\d+\.\d{7,}", lambda number: format_result(float(number[0])), match[1]) + match[2]
    return text or "–"


def format_score(value: float) -> str:
    """Return a count exactly, and another number with at least three significant digits: five near 1."""
    if not math.isfinite(value):
        return "–"
    if value == round(value) and abs(value) < 1e15:
        return f"{value:z.0f}"
    if 100 <= abs(value) < 1e9:
        return f"{value:.1f}"
    return f"{value:#.5g}" if abs(1 - value) < 0.01 else f"{value:#.3g}".rstrip(".")


def format_score_name(key: str) -> str:
    """Return a label for a stored key: `load_kgf` gives `Load [kgf]`."""
    stem, _, suffix = key.rpartition("_")
    has_unit = stem and suffix in _KEY_UNITS and not stem.endswith("_per")
    label = f"{stem} [{_KEY_UNITS[suffix]}]" if has_unit else key
    return format_label(re.sub(r"^[rR]2\b", "R²", label))


def convert_labeled_values(key: str, values: Iterable[float]) -> tuple[str, list[float]]:
    """Return the label and the values, in the display unit, of a key such as `MAE [kgf]` or `load_kgf`."""
    label = format_score_name(key)
    if not (match := re.fullmatch(r"(.*) \[(.+)]", label)):
        return label, list(values)
    unit = convert_for_display(0.0, match[2])[1]
    converted = [convert_for_display(value, match[2])[0] for value in values]
    return f"{match[1]} [{_UNIT_SYMBOLS.get(unit, unit)}]", converted


def format_date(iso_time: str) -> str:
    return (
        datetime.fromisoformat(iso_time).astimezone().strftime("%Y-%m-%d %H:%M:%S UTC%z") if iso_time else "–"
    )
