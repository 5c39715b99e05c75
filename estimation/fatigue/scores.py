"""Estimated damage against measured damage: R², the damage sum ratio, and the paper's plots."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from acquisition.blocks import Floats
from learning.fitted import Fitted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_AVERAGED_SCORES = ("r2", "damage_sum_ratio", "coverage", "unfamiliar", "within_windows")
_MIN_WITHIN_WINDOWS = 0.7
_MAX_GAUGES_PER_FIGURE = 8


@dataclass(frozen=True)
class DamageComparison(Fitted):
    """Decimal logarithms of damage: a row for each window and a column for each gauge."""

    STORED_KEYS = ("measured", "estimated", "half_width", "within_windows")

    measured: Floats  # NaN where the gauge had no value
    estimated: Floats
    half_width: Floats  # NaN where the window was flagged
    within_windows: Floats  # one fraction for each gauge

    def format_warning(self, names: Sequence[str]) -> str:
        """Return a sentence to append if cycles longer than a window cause much of the damage."""
        slow = list(compress(names, self.within_windows < _MIN_WITHIN_WINDOWS))
        if not slow:
            return ""
        return (
            f". Cycles longer than a window do much of the damage of {', '.join(slow)}, and no estimate "
            "includes them: see within_windows"
        )

    def compute_gauge_scores(self, names: Sequence[str]) -> list[dict[str, Any]]:
        return [
            {"channel": names[column], **self._score_gauge(column)} for column in self._list_measured_gauges()
        ]

    def compute_scores(self, names: Sequence[str]) -> dict[str, float]:
        """Return the means over the gauges and, for several gauges, each one's R² and ratio."""
        gauges = self.compute_gauge_scores(names)
        scores = {name: float(np.mean([gauge[name] for gauge in gauges])) for name in _AVERAGED_SCORES}
        if len(gauges) > 1:
            for name in ("r2", "damage_sum_ratio"):
                scores |= {f"{name} {gauge['channel']}": gauge[name] for gauge in gauges}
        return scores

    def plot_figures(self, names: Sequence[str], *, simulated: bool) -> dict[str, Figure]:
        from learning.plots import create_figure, escape_mathtext

        gauges, figures = self._list_measured_gauges(), {}
        for page, first in enumerate(range(0, len(gauges), _MAX_GAUGES_PER_FIGURE)):
            page_gauges = gauges[first : first + _MAX_GAUGES_PER_FIGURE]
            figure = create_figure(
                "Damage of each window", simulated=simulated, rows=len(page_gauges), columns=2
            )
            for column, scatter, histogram in zip(
                page_gauges, figure.axes[::2], figure.axes[1::2], strict=True
            ):
                measured, estimated, half_width = self._get_measured_windows(column)
                flagged, scores = np.isnan(half_width), self._score_gauge(column)
                scatter.plot(measured[~flagged], estimated[~flagged], ".", markersize=4, alpha=0.6)
                if flagged.any():
                    scatter.plot(measured[flagged], estimated[flagged], "x", color="C3", label="unfamiliar")
                    scatter.legend()
                scatter.axline((measured[0], measured[0]), slope=1, color="black", linewidth=0.8)
                title = f"{escape_mathtext(names[column])}: R² {scores['r2']:.3f}"
                scatter.set(title=title, xlabel="Measured lg D", ylabel="Estimated lg D")
                histogram.hist(estimated - measured, bins=31)
                histogram.axvline(0, color="black", linewidth=0.8)
                title = f"Damage sum ratio {scores['damage_sum_ratio']:.3g}"
                histogram.set(title=title, xlabel="Estimated − measured lg D", ylabel="Windows")
            figures[f"damage_{page + 1}" if page else "damage"] = figure
        return figures

    def _list_measured_gauges(self) -> list[int]:
        return np.flatnonzero(np.isfinite(self.measured).any(axis=0)).tolist()

    def _get_measured_windows(self, column: int) -> Floats:
        values = np.array([self.measured[:, column], self.estimated[:, column], self.half_width[:, column]])
        return values[:, np.isfinite(values[0])]

    def _score_gauge(self, column: int) -> dict[str, float]:
        """Windows without an interval count in R² and the ratio, and as outside the interval."""
        measured, estimated, half_width = self._get_measured_windows(column)
        errors, variance = estimated - measured, float(measured.var())
        sums = float((10**measured).sum()), float((10**estimated).sum())
        return {
            "windows": len(measured),
            "r2": 1 - float(np.mean(errors**2)) / variance if variance else math.nan,
            "damage_sum_ratio": sums[1] / sums[0],
            "measured_damage": sums[0],
            "estimated_damage": sums[1],
            "coverage": float(np.mean(np.abs(errors) <= half_width)),
            "unfamiliar": float(np.isnan(half_width).mean()),
            "within_windows": float(self.within_windows[column]),
        }
