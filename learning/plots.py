"""The common style of all plots."""

from typing import Any

from matplotlib.figure import Figure


def create_figure(title: str, *, simulated: bool, rows: int = 1, columns: int = 1, **shared: Any) -> Figure:
    """A figure with a grid of axes in `figure.axes`. It needs no display, and is safe in any thread."""
    figure = Figure(figsize=(max(7.5, 4.2 * columns), 1.4 + 2.8 * rows), dpi=110, layout="constrained")
    figure.subplots(rows, columns, **shared)
    figure.suptitle(escape_mathtext(f"{title} (SIMULATED)" if simulated else title), fontweight="bold")
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def escape_mathtext(text: str) -> str:
    """Escape dollar signs, between which matplotlib would parse user text as mathtext."""
    return text.replace("$", r"\$")


def fix_layout(figure: Figure, **margins: float) -> None:
    """Replace the automatic layout, which doubles the time to draw."""
    figure.set_layout_engine(None)
    figure.subplots_adjust(**margins)
