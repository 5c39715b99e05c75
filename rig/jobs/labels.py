"""Label a campaign's contacts, and correct the labels."""

from collections.abc import Iterator
from pathlib import Path

from acquisition.campaign import Campaign, PathInput
from acquisition.output_paths import check_output_path
from acquisition.progress import Progress, ignore_progress
from acquisition.tables.csv_writer import write_csv
from labeling import campaigns
from labeling.changes import Correction
from labeling.correction_table import parse_changes, read_corrections
from labeling.corrections import Corrections
from labeling.labels import Labels

COLUMNS = ("recording", "sample", "accepted", "confidence", "reason", "period_s", "corrected_by", "simulated")


def label(
    campaign: PathInput,
    *,
    channel: str | None = None,
    csv: PathInput | None = None,
    seed: int | None = None,
    retrain: bool = False,
    progress: Progress = ignore_progress,
) -> Labels:
    """Find and classify one contact per revolution in every recording, and write them to `csv` if given.

    Only new recordings are processed. The labeler is retrained if `retrain` is set, `seed` changes, a
    correction overruled it, or it misclassifies a new take.
    """
    if csv:
        check_output_path(csv, "--csv", inputs=[campaign])
    labels = campaigns.label(Campaign(campaign), channel, seed=seed, retrain=retrain, progress=progress)
    if csv:
        write_csv(Path(csv), COLUMNS, _format_rows(labels))
    return labels


def correct(
    campaign: PathInput,
    table: PathInput,
    author: str,
    *,
    channel: str | None = None,
    progress: Progress = ignore_progress,
) -> Correction | None:
    """Apply a table of corrections atomically, as one step. Return None if it changes nothing.

    The columns are `recording`, `sample` and either `action` (accept, reject, or move with `to`) or
    `accepted`. `author` is the default for rows that name none. The next `label` trains on the corrections.
    """
    parsed_table = read_corrections(str(table))
    labels = Labels(Campaign(campaign))
    if channel or not labels.sources:
        labels = label(campaign, channel=channel, progress=progress)
    changes = parse_changes(parsed_table, labels, author)
    return labels.corrections.add(changes, Path(table).name) if changes else None


def undo(campaign: PathInput, author: str) -> Correction:
    """Revert the latest active correction, and return it. Both stay on record."""
    return Corrections(Campaign(campaign)).undo(author)


def _format_rows(labels: Labels) -> Iterator[tuple[object, ...]]:
    for take in labels:
        period_s = (take.period / take.source.track.rate_hz).round(7)
        columns = (take.sample, take.accepted, take.confidence, take.reason, period_s, take.author)
        mark = "SIMULATED" if take.recording.simulated else ""
        for row in zip(*(column.tolist() for column in columns), strict=True):
            yield take.recording.name, *row, mark
