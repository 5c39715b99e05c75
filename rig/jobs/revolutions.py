"""Measure the period, rolling radius and contact geometry of every revolution, without a model."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acquisition.atomic import atomic_write, defer_locked_file_errors
from acquisition.campaign import Campaign, PathInput
from acquisition.errors import RefusedError
from acquisition.output_paths import check_output_path
from acquisition.progress import Progress, ignore_progress
from acquisition.signals import Signal, merge_signals
from acquisition.tables.csv_writer import write_csv
from labeling.geometry import RecordingGeometry, StateGeometry, measure_campaign, summarize_states
from rig.control import history
from rig.jobs.identity import FIELDS, Identity, get_identities

_PLOT_STEMS = ("mean_contact", "contact_length")
_SIGNIFICANT_DIGIT_COUNT = 6


class Revolutions(NamedTuple):
    recordings: list[RecordingGeometry]
    states: list[StateGeometry]
    signals: list[Signal]  # those that any recording has


@defer_locked_file_errors()
def revolutions(
    campaign: PathInput,
    *,
    channel: str | None = None,
    csv: PathInput | None = None,
    plots: PathInput | None = None,
    progress: Progress = ignore_progress,
) -> Revolutions:
    """Measure each accepted contact. Write a row for each to `csv`, and figures to the directory `plots`.

    Recordings that are not labeled are classified without the network, so nothing is trained or stored.
    """
    if csv:
        check_output_path(csv, "--csv", inputs=[campaign])
    plot_paths = {stem: Path(plots, f"{stem}.png") for stem in _PLOT_STEMS if plots}
    for path in plot_paths.values():
        check_output_path(path, "--plots", inputs=[campaign])
    geometries = measure_campaign(Campaign(campaign), channel, progress)
    if not geometries:
        raise RefusedError(
            f"{campaign} has no clean ground contact. That needs three revolutions of the radial "
            "acceleration inside a rolling tire; see --channel."
        )
    declared = merge_signals(*(geometry.recording.signals for geometry in geometries))
    measured_names = {name for geometry in geometries for name in geometry.signals}
    signals = [signal for name, signal in declared.items() if name in measured_names]
    result = Revolutions(geometries, summarize_states(geometries), signals)
    if csv:
        identities = get_identities(history.runs(Campaign(campaign)), (item.recording for item in geometries))
        headers = [*geometries[0].measurements, *(signal.header for signal in signals), "depth_unit"]
        write_csv(
            Path(csv),
            ["recording", "role", "sample", *headers, "simulated", *FIELDS],
            _format_rows(geometries, signals, identities),
        )
    if plots:
        from labeling.geometry_plots import plot_geometry

        Path(plots).mkdir(parents=True, exist_ok=True)
        for stem, figure in plot_geometry(result.states).items():
            with atomic_write(plot_paths[stem]) as temporary:
                figure.savefig(temporary, format="png")
    return result


def _format_rows(
    geometries: Sequence[RecordingGeometry], signals: Sequence[Signal], identities: Mapping[str, Identity]
) -> Iterator[list[object]]:
    for geometry in geometries:
        recording, unknown = geometry.recording, np.full(len(geometry.sample), np.nan)
        signal_columns = [signal.from_si(geometry.signals.get(signal.name, unknown)) for signal in signals]
        rows = _round_rows([*geometry.measurements.values(), *signal_columns])
        identity = identities[recording.name].values()
        mark = "SIMULATED" if recording.simulated else ""
        for sample, row in zip(geometry.sample.tolist(), rows, strict=True):
            yield [recording.name, recording.role, sample, *row, geometry.unit, mark, *identity]


def _round_rows(columns: Sequence[np.ndarray]) -> list[list[float]]:
    table = np.column_stack(columns)
    magnitudes = np.floor(np.log10(np.where(abs(table) > 0, abs(table), 1)))
    scale = 10.0 ** np.clip(_SIGNIFICANT_DIGIT_COUNT - 1 - magnitudes, 0, 20)
    return (np.rint(table * scale) / scale).tolist()
