"""The table, plots and HTML page of a comparison."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from acquisition.signals import LOAD, convert_for_display
from labeling.geometry import StateGeometry
from labeling.segments import ANGLES_DEG
from learning.plots import create_figure, escape_mathtext
from rig.report.comparison import MEASUREMENTS, Difference, Specimen, format_state, match_states
from rig.report.html import write_page

METHOD = (
    "± is the difference's 95% interval, from the scatter within these runs or as a script states it. It "
    "leaves out calibration, remounting and day-to-day drift. A dash means that no uncertainty is known."
)
_MAX_PANEL_COUNT = 6
_MAX_LINE_COUNT = 4
_LINE_STYLES = ("o-", "s--", "^:", "D-.")

_MatchedStates = list[dict[str, StateGeometry]]  # for each state of the first specimen, by letter


def tabulate_differences(differences: Sequence[Difference]) -> tuple[list[str], list[list[str]]]:
    """Return a row for each quantity and state, with four columns for each specimen but the first."""
    letters = list(dict.fromkeys(item.letter for item in differences))
    groups: dict[tuple[str, str, str, float], dict[str, list[Difference]]] = {}
    for item in differences:
        by_letter = groups.setdefault((item.quantity, item.state, item.unit, item.reference), {})
        by_letter.setdefault(item.letter, []).append(item)
    rows = []
    for (quantity, state, unit, reference), by_letter in groups.items():
        decimals = max(_count_decimals(item) for items in by_letter.values() for item in items)
        for index in range(max(map(len, by_letter.values()))):  # A specimen may match with several sensors.
            row = [quantity, state, unit, f"{reference:z.{decimals}f}"]
            for letter in letters:
                items = by_letter.get(letter, [])
                row += _format_cells(items[index], decimals) if index < len(items) else ["-"] * 4
            rows.append(row)
    headers = [header for letter in letters for header in (letter, f"{letter} - A", "±", "change")]
    return ["quantity", "state", "unit", "A", *headers], rows


def write_comparison(
    specimens: Sequence[Specimen], differences: Sequence[Difference], warnings: Sequence[str], path: Path
) -> None:
    simulated, matched = any(specimen.simulated for specimen in specimens), _list_matched_states(specimens)
    colors = {specimen.letter: f"C{index}" for index, specimen in enumerate(specimens)}
    plots = {}
    if matched:
        plots["Mean contact"] = _plot_contacts(matched, colors, simulated)
        plots["Contact length and rolling radius"] = _plot_lengths(matched, colors, simulated)
    columns, rows = tabulate_differences(differences)
    tables = {"specimens": specimens, "columns": columns, "rows": rows}
    write_page("comparison.html", path, simulated=simulated, notes=[*warnings, METHOD], plots=plots, **tables)


def _count_decimals(item: Difference) -> int:
    """Show two digits of the uncertainty, within six significant digits; without one, show four."""
    size = max(abs(item.reference), abs(item.value))
    leading = math.floor(math.log10(size)) if 0 < size < math.inf else 0
    if not 0 < item.uncertainty < math.inf:
        return max(3 - leading, 0)
    return max(min(1 - math.floor(math.log10(item.uncertainty)), 5 - leading), 0)


def _format_cells(item: Difference, decimals: int) -> list[str]:
    step = 10.0**-decimals
    has_ratio = item.reference and item.unit not in ("°C", "°F", "degC", "degF")
    return [
        f"{item.value:z.{decimals}f}",
        f"{item.difference:+z.{decimals}f}",
        f"{max(item.uncertainty, step):.{decimals}f}" if math.isfinite(item.uncertainty) else "-",
        f"{item.difference / abs(item.reference):+z.1%}" if has_ratio else "-",
    ]


def _list_matched_states(specimens: Sequence[Specimen]) -> _MatchedStates:
    reference, matched = specimens[0], dict[int, dict[str, StateGeometry]]()
    for other in specimens[1:]:
        for first, second in match_states(reference, other):
            matched.setdefault(id(first), {reference.letter: first})[other.letter] = second
    return list(matched.values())


def _plot_contacts(matched: _MatchedStates, colors: dict[str, str], simulated: bool) -> Figure:
    count = min(len(matched), _MAX_PANEL_COUNT)
    selected = [matched[round(index * (len(matched) - 1) / max(count - 1, 1))] for index in range(count)]
    title = "Mean contact" + f", {count} of {len(matched)} states" * (count < len(matched))
    columns = min(count, 2 if count == 4 else 3)
    rows = math.ceil(count / columns)
    figure = create_figure(title, simulated=simulated, rows=rows, columns=columns, sharey=True)
    for axes in figure.axes[count:]:
        axes.remove()
    for axes, states in zip(figure.axes, selected, strict=True):
        for letter, state in states.items():
            style = "-" if letter == "A" else "--"
            axes.plot(
                ANGLES_DEG, state.mean_outline, style, color=colors[letter], linewidth=1.2, label=letter
            )
        axes.set_title(escape_mathtext(format_state(states["A"])), fontsize=10)
        axes.set_xlabel("Angle from the contact's centre [°]")
        axes.legend(frameon=False, loc="lower right")
    for axes in figure.axes[::columns]:
        axes.set_ylabel("Radial signal over the dip's depth")
    return figure


def _plot_lengths(matched: _MatchedStates, colors: dict[str, str], simulated: bool) -> Figure:
    series: dict[str, dict[str, list[StateGeometry]]] = defaultdict(lambda: defaultdict(list))
    for states in matched:
        for letter, state in states.items():
            series[format_state(states["A"], with_load=False)][letter].append(state)
    title = "Over load" + f", {_MAX_LINE_COUNT} of {len(series)} series" * (len(series) > _MAX_LINE_COUNT)
    figure, load = create_figure(title, simulated=simulated, columns=2), LOAD.displayed
    for axes, column in zip(figure.axes, ("contact_length_mm", "rolling_radius_mm"), strict=True):
        scale, unit = convert_for_display(1.0, "mm")
        for style, (text, by_letter) in zip(_LINE_STYLES, series.items(), strict=False):
            for letter, members in by_letter.items():
                loads = [load.from_si(state.recordings[0].conditions.load_n or 0.0) for state in members]
                values = [scale * state.means.get(column, math.nan) for state in members]
                label = escape_mathtext(f"{letter}: {text}")
                axes.plot(loads, values, style, color=colors[letter], markersize=4, linewidth=1, label=label)
        axes.set(xlabel=f"Load [{load.unit}]", ylabel=f"{MEASUREMENTS[column][0].capitalize()} [{unit}]")
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=3, fontsize=8, frameon=False)
    return figure
