"""Imports other programs' files into a campaign."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from glob import glob
from os import PathLike
from pathlib import Path

from acquisition import units
from acquisition.campaign import PathInput
from acquisition.errors import RefusedError
from acquisition.importing import requests
from acquisition.importing.importer import Imported, import_all
from acquisition.importing.source import format_names
from acquisition.output_paths import check_output_path
from acquisition.progress import Progress, ignore_progress
from acquisition.signals import LOAD, PRESSURE, SPEED


def import_files(
    files: PathInput | Sequence[PathInput],
    out: PathInput,
    *,
    table: PathInput | None = None,
    rate: "units.Quantity | str | None" = None,
    load: "units.Quantity | str | None" = None,
    pressure: "units.Quantity | str | None" = None,
    speed: "units.Quantity | str | None" = None,
    label: str | None = None,
    group: str | None = None,
    tire: str | None = None,
    sensor: str | None = None,
    pattern: str | None = None,
    decimal: str | None = None,
    simulated: bool = False,
    assume_good: bool = False,
    progress: Progress = ignore_progress,
) -> list[Imported]:
    """Add `files`, and those that `table` lists, to the campaign `out`: all of them or none.

    A cell of `table` takes precedence over an argument, and an argument over `pattern`, which parses file
    names, as in `KG_{load:kgf}_{speed:km/h}_{pressure:kPa}`. `tire` and `sensor` are identities.
    `decimal` is `comma` or `point`, for ambiguous text. `assume_good` accepts a take of version 0.1.0
    whose outcome is unknown. A file that is already present is not added again; its conditions are updated.
    """
    check_output_path(out, "--out")
    quantities = {LOAD: load, PRESSURE: pressure, SPEED: speed}
    texts = {"label": label, "group": group, "tire": tire, "sensor": sensor}
    defaults = requests.ImportRequest(
        Path(),
        rate_hz=None if rate is None else units.to_si(rate, "rate"),
        signals={
            signal: signal.parse_value(value) for signal, value in quantities.items() if value is not None
        },
        texts={name: text for name, text in texts.items() if text},
        decimal=requests.parse_decimal_mark(decimal),
        simulated=simulated,
        assume_good=assume_good,
    )
    files = [files] if isinstance(files, str | PathLike) else files
    requested = [
        replace(defaults, path=path) for file in files for path in _expand_glob(Path(file).absolute())
    ]
    if table is not None:
        requested += requests.read_import_list(Path(table).absolute(), defaults)
    if not requested:
        raise RefusedError("Name the files to import, or a table of them with --list.")
    return import_all([requests.apply_name_pattern(request, pattern) for request in requested], out, progress)


def summarize_provenance(results: Sequence[Imported]) -> list[str]:
    """Return a line for each way in which added files were read, with the names of their recordings."""
    names = defaultdict(list)
    for result in results:
        if result.outcome == "added":
            names[result.provenance].append(result.recording.name)
    return [f"{format_names(recording_names)}: {provenance}" for provenance, recording_names in names.items()]


def _expand_glob(path: Path) -> list[Path]:
    """Expand `*.tdms`, which Windows shells pass on unexpanded."""
    matches = [] if path.exists() else sorted(glob(str(path)))  # noqa: PTH207 (the pattern is absolute)
    return [Path(match) for match in matches] or [path]
