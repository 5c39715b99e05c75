"""Count a channel's load cycles, and sum their damage."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from acquisition.atomic import atomic_write, defer_locked_file_errors, translate_write_errors
from acquisition.campaign import Campaign, PathInput, make_file_stem
from acquisition.errors import RefusedError
from acquisition.output_paths import check_output_path
from acquisition.progress import Progress, ignore_progress
from acquisition.tables.csv_writer import write_csv
from estimation.fatigue.charts import draw_charts
from estimation.fatigue.counting import CampaignCounter, RecordingSummary, find_extremes, select_recordings
from estimation.fatigue.histogram import MAX_MATRIX_CLASSES
from estimation.fatigue.rainflow import Classes, Rainflow, Woehler

_DAMAGE_COLUMNS = ["recording", "duration_s", "cycles", "largest_range", "damage", "simulated"]
_MATRIX_COLUMNS = ["from", "to", "count", "simulated"]
_SUMMARY_FILES = ("damage.csv", "matrix.csv", "matrix.png", "spectrum.png")


@dataclass(frozen=True)
class RainflowResult:
    recordings: list[RecordingSummary]
    unit: str
    simulated: bool
    output_directory: Path  # of matrix.png, spectrum.png, matrix.csv and damage.csv

    @property
    def cycles(self) -> float:
        return sum(summary.cycles for summary in self.recordings)

    @property
    def damage(self) -> float:
        return sum(summary.damage for summary in self.recordings)


@defer_locked_file_errors()
def rainflow(
    campaign: PathInput,
    channel: str,
    csv: PathInput | None = None,
    *,
    classes: int | None = None,
    width: float | None = None,
    offset: float | None = None,
    hysteresis: float = 0.0,
    second_pass: bool = False,
    slope: float = Woehler.slope,
    constant: float = Woehler.constant,
    out: PathInput | None = None,
    progress: Progress = ignore_progress,
) -> RainflowResult:
    """Count a channel in every recording that has it, and write each cycle to `csv` if that is given.

    All numbers are in the channel's own unit. The Wöhler curve is N = constant * amplitude ** -slope.
    Plots and sums go to `out`, by default a directory in the campaign.
    """
    source, curve = Campaign(campaign), Woehler(slope, constant)
    output_directory = Path(out) if out else source.directory / "rainflow" / make_file_stem(channel)
    csv = Path(csv) if csv else None
    _check_outputs(campaign, output_directory, csv)
    recordings = select_recordings(source, channel)
    low, high = find_extremes(source, recordings, channel, progress)
    value_classes = None
    if (classes, width, offset) != (None, None, None):
        value_classes = Classes.from_range(low, high, classes, width, offset)
        low, high = value_classes.get_centres(value_classes.get_indices(np.array([low, high]))).tolist()
    counter = Rainflow(value_classes, hysteresis, second_pass=second_pass)
    matrix = value_classes
    if not matrix or matrix.count > MAX_MATRIX_CLASSES:
        matrix = Classes.from_range(low, high, 64)

    with translate_write_errors(output_directory):
        output_directory.mkdir(parents=True, exist_ok=True)
    campaign_counter = CampaignCounter(source, channel, counter, curve, matrix)
    summaries, histogram = campaign_counter.run(recordings, csv, output_directory.absolute(), progress)

    unit = recordings[0].find_track([channel]).get_channel(channel).unit
    simulated = any(recording.simulated for recording in recordings)
    mark = "SIMULATED" if simulated else ""
    write_csv(output_directory / "damage.csv", _DAMAGE_COLUMNS, ([*row, mark] for row in summaries))
    write_csv(
        output_directory / "matrix.csv", _MATRIX_COLUMNS, ([*row, mark] for row in histogram.list_cells())
    )
    for name, image in draw_charts(histogram, f"{channel} ({mark})" if mark else channel, unit).items():
        with atomic_write(output_directory / f"{name}.png") as temporary_path:
            image.save(temporary_path, "png", compress_level=1)
    return RainflowResult(summaries, unit, simulated, output_directory)


def _check_outputs(campaign: PathInput, output_directory: Path, csv: Path | None) -> None:
    if output_directory.exists() and not output_directory.is_dir():
        raise RefusedError(f"--out: {output_directory} is a file. Name a directory.")
    summary_paths = [output_directory / name for name in _SUMMARY_FILES]
    for path in summary_paths:
        check_output_path(path, "--out", [campaign])
    if csv:
        check_output_path(csv, "--csv", [campaign])
        if csv.is_dir():
            raise RefusedError(f"--csv: {csv} is a directory. Name a file for the cycles.")
        if csv.resolve() in map(Path.resolve, summary_paths):
            raise RefusedError(f"--csv: this command writes a summary to {csv}. Choose another path.")
