"""Compares campaigns at matching states: new against worn, or one specimen against another."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from string import ascii_uppercase
from typing import NamedTuple

from acquisition.campaign import Campaign, PathInput
from acquisition.errors import RefusedError
from acquisition.output_paths import check_output_path
from acquisition.progress import Progress, ignore_progress
from acquisition.tables.csv_writer import write_csv
from labeling.geometry import measure_campaign, summarize_states
from rig.control import history
from rig.jobs.finding import find
from rig.jobs.identity import FIELDS, get_identities, merge_identities
from rig.jobs.info import Listing
from rig.report import comparison, comparison_page
from rig.report.comparison import Difference, Specimen
from rig.report.html import check_page_path

MAX_SPECIMEN_COUNT = 10


class Comparison(NamedTuple):
    specimens: list[Specimen]  # The first is the reference.
    differences: list[Difference]
    table: Listing
    notes: list[str]
    page: Path | None


def compare(
    campaigns: Sequence[PathInput],
    out: PathInput | None = None,
    *,
    tire: str | None = None,
    csv: PathInput | None = None,
    channel: str | None = None,
    progress: Progress = ignore_progress,
) -> Comparison:
    """Compare each tire of each campaign with the first. Write the HTML page `out` and the table `csv`.

    With `tire`, `campaigns` are directories in which `find` selects that tire's campaigns, oldest first.
    """
    tires_by_campaign = _select_campaigns(campaigns, tire)
    if page := Path(out) if out else None:
        check_page_path(page, tires_by_campaign)
    if csv:
        check_output_path(csv, "--csv", tires_by_campaign)
    letters = iter(ascii_uppercase[:MAX_SPECIMEN_COUNT])
    specimens = [
        specimen
        for path, tires in tires_by_campaign.items()
        for specimen in _load_specimens(path, tires, letters, channel, progress)
    ]
    if len(specimens) < 2:
        names = ", ".join(map(str, tires_by_campaign)) or "no campaign"
        raise RefusedError(f"A comparison needs two campaigns or two tires, and there is only {names}.")
    reference, *others = specimens
    differences = [item for other in others for item in comparison.compute_differences(reference, other)]
    warnings = [specimen.remark for specimen in specimens if specimen.remark]
    warnings += [text for other in others for text in comparison.list_warnings(reference, other)]
    if not differences:
        raise RefusedError(
            f"No campaign has a state or a result in common with {reference.campaign}. A state needs takes "
            f"with contacts at the same load, pressure, speed and label. {' '.join(warnings)}"
        )
    if page:
        comparison_page.write_comparison(specimens, differences, warnings, page)
    if csv:
        _write_differences(Path(csv), specimens, differences)
    columns, rows = comparison_page.tabulate_differences(differences)
    table = Listing(columns, [list(row) for row in rows])
    return Comparison(specimens, differences, table, [*warnings, comparison_page.METHOD], page)


def tabulate_specimens(specimens: Sequence[Specimen]) -> Listing:
    rows: list[list[object]] = []
    for item in specimens:
        texts = [text or None for text in (item.tire, *item.identity.values())]
        rows.append([item.letter, str(item.campaign), *texts, "SIMULATED" if item.simulated else "measured"])
    return Listing(["", "campaign", *FIELDS, "source"], rows)


def _select_campaigns(paths: Sequence[PathInput], tire: str | None) -> dict[Path, set[str]]:
    """Return each distinct campaign with the tires to take from it. An empty set means all."""
    selected: dict[Path, set[str]] = {}
    spellings: dict[str, Path] = {}
    for path in paths:
        if not tire:
            selected[spellings.setdefault(os.path.realpath(path), Path(path))] = set()
        for run in find(path, tire=tire) if tire else ():
            campaign = spellings.setdefault(os.path.realpath(run.campaign), run.campaign)
            selected.setdefault(campaign, set()).add(run.tire)
    if tire and not selected:
        raise RefusedError(f"No run in {', '.join(map(str, paths))} has the tire {tire!r}.")
    if len(selected) > MAX_SPECIMEN_COUNT:
        raise RefusedError(f"There are {len(selected)} campaigns. Name at most {MAX_SPECIMEN_COUNT}.")
    return selected


def _load_specimens(
    path: Path, tires: Collection[str], letters: Iterator[str], channel: str | None, progress: Progress
) -> Iterator[Specimen]:
    campaign = Campaign(path)
    runs, recordings = history.runs(campaign), campaign.list_declared_recordings()
    identities = get_identities(runs, recordings)
    states, remark = [], ""
    if any(recording.has_outcome and recording.tracks for recording in recordings):
        try:
            states = summarize_states(measure_campaign(campaign, channel, progress, takes_only=True))
        except RefusedError as error:  # Without a radial channel, the scripts' results can still be compared.
            if channel:
                raise
            remark = f"The contacts of {path} are not compared: {error}"
    for tire in dict.fromkeys([*(run.tire for run in runs), *(recording.tire for recording in recordings)]):
        if tires and tire not in tires:
            continue
        if not (letter := next(letters, "")):
            raise RefusedError(
                f"The campaigns hold more than {MAX_SPECIMEN_COUNT} tires. Select with --tire."
            )
        own_runs = [run for run in runs if run.tire == tire]
        own_recordings = [recording for recording in recordings if recording.tire == tire]
        identity = merge_identities(identities[recording.name] for recording in own_recordings)
        del identity["tire"]
        own_states = [state for state in states if state.recordings[0].tire == tire]
        simulated = any(run.simulated for run in own_runs) or any(item.simulated for item in own_recordings)
        yield Specimen(letter, path, tire, identity, own_runs, own_states, simulated, remark)


def _write_differences(path: Path, specimens: Sequence[Specimen], differences: Sequence[Difference]) -> None:
    descriptions = {
        item.letter: [str(item.campaign), item.tire, *item.identity.values()] for item in specimens
    }
    fields = ["campaign", "tire", *specimens[0].identity]
    columns = ["quantity", "state", "unit", "reference", "value", "difference", "uncertainty_95"]
    mark = "SIMULATED" * any(specimen.simulated for specimen in specimens)
    rows = []
    for item in differences:
        numbers = item.reference, item.value, item.difference, item.uncertainty
        sources = *descriptions[item.letter], *descriptions["A"], mark
        rows.append([item.quantity, item.state, item.unit, *numbers, *sources])
    write_csv(path, [*columns, *fields, *(f"reference_{name}" for name in fields), "simulated"], rows)
