"""The files to import and what is stated about each: by options, an import list, or the file's name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath

from acquisition import units
from acquisition.axes import AXES
from acquisition.errors import RefusedError
from acquisition.importing.formats import check_file
from acquisition.importing.source import MAX_RATE_HZ
from acquisition.signals import BUILT_IN_SIGNALS, Signal, check_signal_name
from acquisition.tables import cells
from acquisition.tables.reader import Row, Table, read_table

PAPER_PATTERN = "KG_{load:kgf}_{speed:km/h}_{pressure:kPa}"

_TEXT_COLUMNS = ("label", "group", "tire", "sensor")
_NON_SIGNAL_COLUMNS = ("file", "rate", "date", "duration", *_TEXT_COLUMNS)
_ALIASES = {
    alias: name
    for name, aliases in {
        "file": "filename file_name files path datei",
        "rate": "sample_rate sampling_rate fs",
        "load": "vertical_load wheel_load",
        "pressure": "inflation_pressure tire_pressure tyre_pressure",
        "speed": "velocity",
        "temperature": "temp",
        "tire": "tyre",
    }.items()
    for alias in aliases.split()
}
_PATTERN_FIELD = re.compile(r"\{(\w+)(?::([^{}]+))?\}|(\*)")


@dataclass(frozen=True)
class ImportRequest:
    path: Path
    rate_hz: float | None = None
    signals: dict[Signal, float] = field(default_factory=dict)  # Stated values, in SI.
    texts: dict[str, str] = field(default_factory=dict)  # The label, the group, and tags.
    decimal: str = ""
    simulated: bool = False
    assume_good: bool = False  # For a take whose file does not hold its outcome.
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.rate_hz is not None and not 0 < self.rate_hz <= MAX_RATE_HZ:
            raise RefusedError(
                f"The rate is {self.rate_hz:g} Hz, but must be above 0 and at most {MAX_RATE_HZ / 1e6:g} MHz."
            )
        for signal, value in self.signals.items():
            if value < 0 and signal.name in AXES:
                raise RefusedError(f"The {signal.name} is negative: {signal.format_value(value)}.")


def parse_decimal_mark(option: str | None) -> str:
    if option not in (marks := {None: "", "comma": ",", "point": "."}):
        raise RefusedError(f"The decimal mark is {option!r}, but must be comma or point.")
    return marks[option]


def read_import_list(path: Path, defaults: ImportRequest) -> list[ImportRequest]:
    """Return a request for each row of the table at `path`, with `defaults` for its empty cells."""
    table = read_table(path, ["file"], ["rate", *AXES, "temperature", *_TEXT_COLUMNS], _ALIASES)
    signals = _find_signal_columns(table)
    if "temperature" in table.columns.keys() - signals.keys():
        note = "The list's temperature has no unit, so it is a tag. Write `temperature [degC]` for a signal."
        defaults = replace(defaults, notes=(note,))
    first_rows: dict[Path, Row] = {}
    requests = []
    for row in table.rows:
        rate_hz = row.get_si_value("rate", "rate") if row.has_value("rate") else defaults.rate_hz
        absent = {name for name in signals.keys() - AXES if row.get_text(name).casefold() in cells.MISSING}
        names = [name for name in signals if row.has_value(name) and name not in absent]
        values = {signals[name]: row.get_signal(name, signals[name]) for name in names}
        # A further signal is a tag as well, so that its column can serve as a classifier's target.
        text_columns = [name for name in row.cells if name not in ("file", "rate", *AXES)]
        texts = {name: row.get_label(name) for name in text_columns if row.has_value(name)}
        try:
            request = replace(
                defaults,
                path=_resolve_listed_file(path.parent, row.get_text("file")),
                rate_hz=rate_hz,
                signals=defaults.signals | values,
                texts=defaults.texts | texts,
            )
        except RefusedError as error:
            raise row.make_error(str(error)) from None
        if (first_row := first_rows.setdefault(request.path.resolve(), row)).cells != row.cells:
            raise row.make_error(
                f"{row.get_text('file')} is also in row {first_row.line}, with other values."
            )
        requests.append(request)
    return requests


def apply_name_pattern(request: ImportRequest, pattern: str | None) -> ImportRequest:
    """Add what the file's name states. With no `pattern` and no stated axis, PAPER_PATTERN is tried."""
    if pattern is None and any(signal.name in AXES for signal in request.signals):
        return request
    expression, field_units = _compile_pattern(pattern or PAPER_PATTERN)
    match = expression.fullmatch(request.path.stem) or expression.fullmatch(request.path.name)
    if not match:
        if pattern:
            raise RefusedError(f"The name of {request.path} does not fit the pattern {pattern}.")
        return request
    quantities = {name: f"{match[name].replace('p', '.')} {unit}" for name, unit in field_units.items()}
    rate = quantities.pop("rate", None)
    signals = [_make_signal(name, field_units[name]) for name in quantities]
    stated_names = {signal.name for signal in request.signals}
    values = {
        signal: signal.parse_value(quantities[signal.name])
        for signal in signals
        if signal.name not in stated_names
    }
    texts = {name: text for name, text in match.groupdict().items() if name not in ("rate", *AXES)}
    notes = () if pattern else (f"Its conditions are taken from its name, as {PAPER_PATTERN}.",)
    return replace(
        request,
        rate_hz=request.rate_hz or (units.to_si(rate, "rate") if rate else None),
        signals=values | request.signals,
        texts=texts | request.texts,
        notes=request.notes + notes,
    )


def _make_signal(name: str, unit: str) -> Signal:
    if name not in BUILT_IN_SIGNALS:
        check_signal_name(name)
    return BUILT_IN_SIGNALS.get(name, Signal(name, unit))


def _find_signal_columns(table: Table) -> dict[str, Signal]:
    """Return a signal for load, pressure, speed and each further column of numbers with a unit."""
    signals = {}
    for name in table.columns:
        unit = "" if name in _NON_SIGNAL_COLUMNS else table.find_unit(name)
        if unit or name in AXES:
            try:
                signals[name] = _make_signal(name, unit)
            except RefusedError as error:
                raise RefusedError(f"{table.path}: {error}") from None
    return signals


def _resolve_listed_file(directory: Path, cell: str) -> Path:
    if not cell:
        raise RefusedError("file is empty.")
    path = directory / cell
    if not path.exists():  # The list may have been written on Windows.
        path = directory / PureWindowsPath(cell).as_posix()
    check_file(path)
    return path


def _compile_pattern(pattern: str) -> tuple[re.Pattern[str], Mapping[str, str]]:
    """Return the regular expression for `pattern`, and the unit of each numeric field."""
    parts, field_units, end = [], {}, 0
    for match in _PATTERN_FIELD.finditer(pattern):
        name, unit = (match[1] or "").lower(), match[2]
        if name in ("rate", *AXES) and not unit:
            raise RefusedError(f"{match[0]} in the pattern has no unit. Write it as in {PAPER_PATTERN}.")
        if unit:
            field_units[name] = unit
        sign = "" if name in ("rate", *AXES) else "[-+]?"
        body = rf"{sign}\d+(?:[.,p]\d+)?" if unit else ".+?"
        parts += [re.escape(pattern[end : match.start()]), f"(?P<{name}>{body})" if name else ".*?"]
        end = match.end()
    try:
        return re.compile("".join(parts) + re.escape(pattern[end:]), re.I), field_units
    except re.error as error:
        raise RefusedError(f"The pattern {pattern} cannot be used: {error.msg}.") from None
