"""Scatter plots of the first principal components, coloured by damage or by label."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from acquisition.blocks import Floats
from learning.plots import create_figure, escape_mathtext

_UNLABELED = "0.8"


def plot_by_damage(components: Floats, damage: Floats, gauge: str, *, simulated: bool) -> Figure:
    figure = _create_plane_figure(f"Components by damage of {gauge}", simulated)
    for axes, points in zip(figure.axes, _get_component_pairs(components), strict=True):
        dots = axes.scatter(points[:, 0], points[:, 1], c=damage, s=8)
    figure.colorbar(dots, label="Measured lg D")
    return figure


def plot_by_label(components: Floats, labels: Sequence[str], *, simulated: bool) -> Figure:
    figure, names = _create_plane_figure("Components by label", simulated), np.array(labels)
    for axes, points in zip(figure.axes, _get_component_pairs(components), strict=True):
        dots = [
            axes.plot(*points[names == name].T, ".", markersize=4, color=None if name else _UNLABELED)[0]
            for name in np.unique(names)
        ]
    legend = [escape_mathtext(name) or "unlabeled" for name in np.unique(names)]
    figure.legend(dots, legend, loc="outside right center", markerscale=3)
    return figure


def _create_plane_figure(title: str, simulated: bool) -> Figure:
    figure = create_figure(title, simulated=simulated, columns=2)
    for number, axes in enumerate(figure.axes, 2):
        axes.set(xlabel="Component 1", ylabel=f"Component {number}")
    return figure


def _get_component_pairs(components: Floats) -> list[Floats]:
    padded = np.pad(components, ((0, 0), (0, 2)))  # a model may have fewer than three
    return [padded[:, [0, 1]], padded[:, [0, 2]]]
