"""The plots of a force model's evaluation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from acquisition.blocks import Floats
from acquisition.signals import convert_for_display
from labeling.segments import ANGLES_DEG, CENTRE_INDEX, POINT_COUNT
from learning.plots import create_figure

UNSEEN, TRANSITION, TRAINED = "unseen", "transition", "trained on"
_COLOURS = {TRAINED: "0.7", TRANSITION: "C1", UNSEEN: "C0"}
_MAX_POINT_COUNT = 20_000
_MAX_UNIFORM_DEVIATION = 0.1


class AttentionMap(NamedTuple):
    load_kgf: float
    signal: Floats
    weights: Floats


def plot_estimates(scored: pd.DataFrame, simulated: bool) -> Figure:
    figure = create_figure("Estimate against load", simulated=simulated, rows=2, sharex=True)
    estimates, errors = figure.axes
    (loads, forces), unit = convert_for_display(scored[["measured_kgf", "scored_kgf"]].to_numpy().T, "kgf")
    for data, colour in _COLOURS.items():
        rows = np.flatnonzero(scored.data == data)
        rows = rows[:: len(rows) // _MAX_POINT_COUNT + 1]
        if len(rows):
            estimates.plot(loads[rows], forces[rows], ".", color=colour, markersize=3, label=data)
            errors.plot(loads[rows], forces[rows] - loads[rows], ".", color=colour, markersize=2)
    if len(scored):
        ends = [loads.min(), loads.max()]
        estimates.plot(ends, ends, color="black", linewidth=0.6)
        estimates.legend(frameon=False, markerscale=3)
    errors.axhline(0, color="black", linewidth=0.6)
    estimates.set(ylabel=f"Estimate [{unit}]")
    errors.set(xlabel=f"Measured or stated load [{unit}]", ylabel=f"Error [{unit}]")
    return figure


def plot_attention(maps: Sequence[AttentionMap], *, by_angle: bool, simulated: bool) -> Figure:
    figure = create_figure("Attention of the network", simulated=simulated, rows=2, sharex=True)
    signals, heat_map = figure.axes
    positions = ANGLES_DEG if by_angle else (np.arange(POINT_COUNT) - CENTRE_INDEX) / 10
    for entry, colour in zip(maps, colormaps["copper_r"](np.linspace(0, 1, len(maps))), strict=True):
        signals.plot(positions, entry.signal, color=colour, linewidth=1)
    signals.set(ylabel="Outline" if by_angle else "Signal", title="Mean contact; darker is heavier")
    weights = np.array([entry.weights for entry in maps])
    extent = (positions[0], positions[-1], -0.5, len(maps) - 0.5)
    image = heat_map.imshow(weights, aspect="auto", origin="lower", extent=extent, interpolation="nearest")
    figure.colorbar(image, ax=heat_map, label="Attention (1 is uniform)")
    loads, unit = convert_for_display(np.array([entry.load_kgf for entry in maps]), "kgf")
    heat_map.set_yticks(range(len(maps)), [f"{load:.4g}" for load in loads])
    heat_map.set(
        xlabel="Angle, edges aligned [°]" if by_angle else "Time from the contact [ms]",
        ylabel=f"Load [{unit}]",
    )
    if (deviation := abs(weights - 1).max()) < _MAX_UNIFORM_DEVIATION:
        heat_map.set_title(f"Attention is uniform to within {deviation:.1%}")
    return figure
