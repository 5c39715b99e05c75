"""The report's plots of a run's signals."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from acquisition.blocks import Floats
from acquisition.signals import Signal
from acquisition.stored_format import get_setpoint_column, get_value_column
from learning.plots import create_figure, escape_mathtext, fix_layout
from rig.control.run_record import Run
from rig.report.formatting import format_header
from rig.report.timeline import WAVEFORM_COLUMN, Envelope, Timeline

_MEASURED_COLOR, _SETPOINT_COLOR, _STOP_COLOR = "#1f6fb2", "#222222", "#b3261e"
_TOP_MARGIN_IN, _BOTTOM_MARGIN_IN = 0.55, 0.85


def plot_timeline(run: Run, timeline: Timeline, signals: Iterable[Signal]) -> dict[str, Figure]:
    """Return the whole run and, unless it ended normally, the minute before its end, by title."""
    whole_run, stop_s = timeline.whole_run, timeline.stop_s
    signals = [
        signal
        for signal in signals
        if np.isfinite(whole_run.bounds.get(get_value_column(signal.name), np.nan)).any()
    ]
    if not signals:
        return {}
    event = {"interrupted": "end of the data", "stopped": "stop"}.get(run.outcome or "", "trip")
    unit, unit_s = (
        ("h", 3600) if timeline.duration_s > 7200 else ("min", 60) if timeline.duration_s > 300 else ("s", 1)
    )
    title = "Setpoints and measured values"
    figures = {title: _plot_signals(title, run, signals, whole_run, whole_run.edges_s / unit_s)}
    figures[title].axes[-1].set_xlabel(f"Time [{unit}]")
    if timeline.around_stop and stop_s is not None:
        _mark_event(figures[title], stop_s / unit_s, event)
        title, edges_s = f"The minute before the {event}", timeline.around_stop.edges_s - stop_s
        figures[title] = _plot_signals(
            title, run, signals, timeline.around_stop, edges_s, timeline.waveform_label
        )
        figures[title].axes[-1].set_xlabel(f"Time from the {event} [s]")
        _mark_event(figures[title], 0, event)
    return figures


def _plot_signals(
    title: str, run: Run, signals: list[Signal], envelope: Envelope, edges: Floats, waveform_label: str = ""
) -> Figure:
    row_count = len(signals) + bool(waveform_label)
    figure = create_figure(title, simulated=run.simulated, rows=row_count, sharex=True)
    figure.set_size_inches(9, height_in := _TOP_MARGIN_IN + _BOTTOM_MARGIN_IN + 1.05 * row_count)
    bottom, top = _BOTTOM_MARGIN_IN / height_in, 1 - _TOP_MARGIN_IN / height_in
    fix_layout(figure, left=0.125, bottom=bottom, right=0.98, top=top)
    centers = (edges[1:] + edges[:-1]) / 2
    for axes, signal in zip(figure.axes, signals, strict=False):
        _plot_band(axes, centers, signal.displayed.from_si(envelope.bounds[get_value_column(signal.name)]))
        setpoints = envelope.bounds.get(get_setpoint_column(signal.name))
        if signal.is_axis and setpoints is not None:
            means = signal.displayed.from_si(setpoints).mean(axis=0)
            axes.plot(centers, means, color=_SETPOINT_COLOR, linewidth=0.9, linestyle="--", label="setpoint")
        axes.set_ylabel(escape_mathtext(format_header(signal).replace(" [", "\n[")))
    if waveform_label:
        _plot_band(figure.axes[-1], centers, envelope.bounds[WAVEFORM_COLUMN])
        figure.axes[-1].set_ylabel(escape_mathtext(waveform_label))
    for axes in figure.axes:
        axes.yaxis.set_label_coords(-0.09, 0.5)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="lower center", ncols=2, frameon=False)
    return figure


def _plot_band(axes: Axes, times: Floats, bounds: Floats) -> None:
    axes.fill_between(
        times, *bounds, color=_MEASURED_COLOR, alpha=0.7, linewidth=1.3, label="measured, min to max"
    )
    axes.ticklabel_format(axis="y", useOffset=False)


def _mark_event(figure: Figure, time: float, text: str) -> None:
    for axes in figure.axes:
        axes.axvline(time, color=_STOP_COLOR, linewidth=1, linestyle=":")
    top = figure.axes[0]
    top.annotate(
        text, (time, 1), xycoords=top.get_xaxis_transform(), color=_STOP_COLOR, ha="right", va="bottom"
    )
