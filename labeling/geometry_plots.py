"""Plots of the contact's geometry by state."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from acquisition.signals import LOAD, PRESSURE, SPEED, Signal, convert_for_display
from labeling.geometry import StateGeometry
from labeling.segments import ANGLES_DEG
from learning.plots import create_figure, fix_layout

_MAX_LEGEND_ENTRY_COUNT = 10
_MAX_PANEL_COUNT = 4
_LEFT_MARGIN_IN, _RIGHT_MARGIN_IN = 0.9, 1.2  # The right one holds a legend or a colour bar.
_BOTTOM, _TOP = 0.13, 0.84  # fractions of the figure's height
_MIN_SPAN_FRACTION = 0.2  # of an axis's largest value


def plot_geometry(states: Sequence[StateGeometry]) -> dict[str, Figure]:
    """Return the figures for which there is data, by file stem."""
    figures = {"mean_contact": _plot_mean_contacts(states)} if states else {}
    if loaded := [state for state in states if _has_length_and_load(state)]:
        figures["contact_length"] = _plot_contact_lengths(loaded)
    return figures


def _has_length_and_load(state: StateGeometry) -> bool:
    return "contact_length_mm" in state.means and state.recordings[0].conditions.load_n is not None


def _plot_mean_contacts(states: Sequence[StateGeometry]) -> Figure:
    """One panel for each speed, if there are few, with the load as the colour."""
    panels = _group_states(states, SPEED)
    if len(panels) > _MAX_PANEL_COUNT:
        panels = {"": list(states)}
    title = "Mean contact of each state"
    figure = create_figure(title, simulated=_is_simulated(states), columns=len(panels), sharey=True)
    loads = [LOAD.displayed.from_si(state.means[LOAD.name]) for state in states if LOAD.name in state.means]
    scale = ScalarMappable(Normalize(min(loads, default=0), max(loads, default=1)), colormaps["viridis"])
    has_scale = max(loads, default=0) > 1.01 * min(loads, default=0)
    for axes, (panel_title, members) in zip(figure.axes, panels.items(), strict=True):
        for state in members:
            load = LOAD.displayed.from_si(state.means.get(LOAD.name, np.nan))
            colour = scale.to_rgba(np.array([load]))[0] if has_scale and np.isfinite(load) else "0.3"
            axes.plot(ANGLES_DEG, state.mean_outline, color=colour, linewidth=1)
        axes.set(title=panel_title, xlabel="Angle from the contact's centre [°]")
    figure.axes[0].set_ylabel("Radial signal over the dip's depth")
    right = _set_margins(figure)
    if has_scale:
        bar_axes = figure.add_axes((right + 0.15 / figure.get_figwidth(), _BOTTOM, 0.015, _TOP - _BOTTOM))
        figure.colorbar(scale, bar_axes, label=f"Load [{LOAD.displayed.unit}]")
    return figure


def _plot_contact_lengths(states: Sequence[StateGeometry]) -> Figure:
    """One panel over the load and one over the pressure, each only if that was varied."""
    panels = [(LOAD, PRESSURE), (PRESSURE, LOAD)]
    panels = [panel for panel in panels if len(_group_states(states, panel[0])) > 1] or panels[:1]
    figure = create_figure(
        "Contact length", simulated=_is_simulated(states), columns=len(panels), sharey=True
    )
    scale, unit = convert_for_display(1.0, "mm")
    for axes, (abscissa, series) in zip(figure.axes, panels, strict=True):
        groups = _group_states([state for state in states if abscissa.name in state.means], series)
        for index, (name, members) in enumerate(groups.items()):
            axes.errorbar(
                [abscissa.displayed.from_si(state.means[abscissa.name]) for state in members],
                [scale * state.means["contact_length_mm"] for state in members],
                [scale * state.standard_deviations["contact_length_mm"] for state in members],
                fmt="o",
                markersize=4,
                color=colormaps["viridis"](0.9 * index / max(len(groups) - 1, 1)),
                label=name or f"{series.name} not stated",
            )
        low, high = axes.get_xlim()  # Widen it, or a single stated value would be spread by its noise.
        margin = max(_MIN_SPAN_FRACTION * abs(high) - (high - low), 0) / 2
        axes.set_xlim(low - margin, high + margin)
        axes.set_xlabel(f"{abscissa.name.capitalize()} [{abscissa.displayed.unit}]")
        if 0 < len(groups) <= _MAX_LEGEND_ENTRY_COUNT:
            axes.legend(
                fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(float(series is LOAD), 1)
            )
    figure.axes[0].set_ylabel(f"Contact length, mean ± sd [{unit}]")
    _set_margins(figure)
    return figure


def _set_margins(figure: Figure) -> float:
    """Fix the margins, and return the axes' right edge."""
    right = 1 - _RIGHT_MARGIN_IN / figure.get_figwidth()
    left = _LEFT_MARGIN_IN / figure.get_figwidth()
    fix_layout(figure, left=left, bottom=_BOTTOM, right=right, top=_TOP, wspace=0.06)
    return right


def _group_states(states: Sequence[StateGeometry], signal: Signal) -> dict[str, list[StateGeometry]]:
    """Group by the formatted stated value of `signal`, in ascending order; "" means not stated."""
    groups = defaultdict(list)
    for state in states:
        groups[state.recordings[0].conditions.to_mapping().get(signal.name, np.inf)].append(state)
    return {
        signal.format_value(value) if np.isfinite(value) else "": groups[value] for value in sorted(groups)
    }


def _is_simulated(states: Sequence[StateGeometry]) -> bool:
    return any(recording.simulated for state in states for recording in state.recordings)
