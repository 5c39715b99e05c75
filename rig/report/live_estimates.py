"""Summarises the estimates that a run stored for one of its live models."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure

from acquisition.recording import Recording
from acquisition.signals import Signal
from acquisition.units import N_PER_KGF
from learning.plots import create_figure, escape_mathtext
from rig.control.run_record import ModelUsed, Run

_CHUNK_ROW_COUNT = 100_000
_MAX_PLOTTED_BYTES = 1_000_000  # A longer table is decimated.
_DECIMATION_BLOCK_ROW_COUNT = 16  # Consecutive rows are kept together, so that every gauge is plotted.
_TEXT_COLUMNS = dict.fromkeys(("recording", "label", "channel", "status"), str)


@dataclass
class LiveSummary:
    model: ModelUsed
    counts: Counter[str] = field(default_factory=Counter)  # of each status, or of each label
    scores: dict[str, float] = field(default_factory=dict)
    contradicted_count: int = 0  # force estimates that were withheld because of the load cell
    plot: Figure | None = None


def summarize_live_estimates(
    run: Run, model: ModelUsed, recordings: Sequence[Recording], load: Signal
) -> LiveSummary:
    """Force errors are in the unit of `load`, and include the estimates that the load cell contradicted."""
    summary, path = LiveSummary(model), run.directory / model.estimates
    if not path.exists() or not (size_bytes := path.stat().st_size):
        return summary
    first_samples = {recording.name: recording.first_sample for recording in recordings}
    stride = math.ceil(size_bytes / _MAX_PLOTTED_BYTES)
    plotted, error_count, error_sum, max_error = [], 0, 0.0, 0.0
    with pd.read_csv(
        path, chunksize=_CHUNK_ROW_COUNT, dtype=_TEXT_COLUMNS, keep_default_na=False, na_values=[""]
    ) as chunks:
        for chunk in chunks:
            result_column = "status" if "status" in chunk else "label"
            rows = chunk.dropna(subset=result_column)
            summary.counts.update(rows[result_column].value_counts().to_dict())
            if "force_kgf" in rows:
                rows = _convert_forces(rows, load)
                errors = rows.error.abs().dropna()
                error_count, error_sum = error_count + len(errors), error_sum + errors.sum()
                max_error = errors.to_numpy().max(initial=max_error)
                summary.contradicted_count += int(rows.contradicted.count())
            if "total" in rows:
                totals = rows.groupby("channel").total.last()
                summary.scores |= {f"Damage sum of {channel}": total for channel, total in totals.items()}
            rows = rows.assign(time_s=(rows.recording.map(first_samples) + rows.iloc[:, 1]) / run.rate_hz)
            plotted.append(rows[rows.index // _DECIMATION_BLOCK_ROW_COUNT % stride == 0])
    if error_count:
        summary.scores = {
            f"MAE [{load.unit}]": error_sum / error_count,
            f"Largest error [{load.unit}]": max_error,
        }
    if summary.counts:
        summary.plot = _plot_estimates(f"{model.name}, live", pd.concat(plotted), run.simulated, load.unit)
    return summary


def _convert_forces(rows: pd.DataFrame, load: Signal) -> pd.DataFrame:
    """Add the columns force, contradicted, measured and error, in the unit of `load`."""
    in_kgf = rows.reindex(columns=["force_kgf", "withheld_kgf", "measured_kgf"])  # Format 1 withholds none.
    force, contradicted, measured = (load.from_si(in_kgf[column] * N_PER_KGF) for column in in_kgf)
    return rows.assign(
        force=force, contradicted=contradicted, measured=measured, error=force.fillna(contradicted) - measured
    )


def _plot_estimates(title: str, rows: pd.DataFrame, simulated: bool, load_unit: str) -> Figure:
    is_force = "force" in rows
    height_ratios = [2, 1] if is_force else [1]
    figure = create_figure(
        title, simulated=simulated, rows=len(height_ratios), sharex=True, height_ratios=height_ratios
    )
    figure.set_size_inches(9, 4.8 if is_force else 3.2)
    axes = figure.axes[0]
    if is_force:
        axes.plot(rows.time_s, rows.measured, color="#999999", linewidth=1, label="measured at the contact")
        axes.plot(rows.time_s, rows.force, ".", markersize=3, label="estimate, one per revolution")
        if rows.contradicted.count():
            label = "withheld: load cell mismatch"
            axes.plot(rows.time_s, rows.contradicted, "x", color="#b3261e", markersize=4, label=label)
        axes.set_ylabel(f"Load [{load_unit}]")
        axes.legend(frameon=False)
        figure.axes[1].axhline(0, color="#999999", linewidth=1)
        figure.axes[1].plot(rows.time_s, rows.error, ".", markersize=3)
        figure.axes[1].set_ylabel(f"Error [{load_unit}]")
    elif "total" in rows:
        for channel, gauge in rows.groupby("channel"):
            axes.plot(gauge.time_s, gauge.total, label=escape_mathtext(str(channel)))
            axes.fill_between(gauge.time_s, gauge.total_low, gauge.total_high, alpha=0.2)
        axes.set_ylabel("Damage sum")
        axes.legend(frameon=False)
    else:
        axes.plot(rows.time_s, rows.label.map(escape_mathtext), "|", markersize=12)
        axes.margins(y=0.2)
    figure.axes[-1].set_xlabel("Time [s]")
    return figure
