"""Estimates each gauge's damage from a feature row, and accumulates it over windows."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.blocks import Floats
from estimation.classes.confidence import NoveltyDetector
from estimation.classes.model_format import NOVELTY_PREFIX
from estimation.fatigue.model_format import decode_config, get_gauge_prefix
from estimation.fatigue.regression import DamageRegression
from estimation.features.components import PrincipalComponents
from estimation.features.model_format import COMPONENTS_PREFIX
from learning.model_file import Model

_MAX_UNBOUNDED_FRACTION = 0.2  # of a sum's time or damage


@dataclass(frozen=True)
class DamageEstimator:
    components: PrincipalComponents
    regressions: Sequence[DamageRegression]
    novelty: NoveltyDetector

    @classmethod
    def from_model(cls, model: Model) -> DamageEstimator:
        gauges = range(len(decode_config(model.card).gauges))
        regressions = [DamageRegression.from_arrays(model.arrays, get_gauge_prefix(n)) for n in gauges]
        components = PrincipalComponents.from_arrays(model.arrays, COMPONENTS_PREFIX)
        return cls(components, regressions, NoveltyDetector.from_arrays(model.arrays, NOVELTY_PREFIX))

    def to_arrays(self) -> Mapping[str, NDArray[Any]]:
        arrays = self.components.to_arrays(COMPONENTS_PREFIX) | self.novelty.to_arrays(NOVELTY_PREFIX)
        for n, regression in enumerate(self.regressions):
            arrays |= regression.to_arrays(get_gauge_prefix(n))
        return arrays

    def __call__(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return log damage and its half width by window and gauge. A novel window's half width is NaN."""
        components = self.components(rows)
        damage, half_width = np.stack([regression(components) for regression in self.regressions], axis=2)
        half_width[self.novelty.is_novel(self.components.compute_novelty_features(rows))] = np.nan
        return damage, half_width


@dataclass
class DamageSum:
    """A running sum with its interval. The windows' errors have the given pairwise `correlation`."""

    correlation: float
    total: float = 0.0
    _samples: int = 0
    _unbounded_samples: int = 0
    _unbounded_damage: float = 0.0
    _errors: float = 0.0
    _squared_errors: float = 0.0

    def add_window(self, samples: int, damage: float, high: float) -> None:
        """Add a window's damage and the upper bound of its interval, either of which may be NaN."""
        if damage == 0:  # at rest
            return
        damage = 0.0 if math.isnan(damage) else damage
        self.total += damage
        self._samples += samples
        if math.isnan(high):
            self._unbounded_samples += samples
            self._unbounded_damage += damage
        else:
            error = damage * math.log(high / damage)
            self._errors += error
            self._squared_errors += error * error

    @property
    def is_unbounded(self) -> bool:
        """Whether too much of the sum's time or damage comes from windows without an interval."""
        return bool(self._samples) and (
            self._unbounded_samples > _MAX_UNBOUNDED_FRACTION * self._samples
            or self._unbounded_damage >= _MAX_UNBOUNDED_FRACTION * self.total
        )

    def get_interval(self) -> tuple[float, float, float]:
        """Return the sum and its lower and upper bounds, which are NaN if `is_unbounded`."""
        if self.is_unbounded:
            return self.total, math.nan, math.nan
        if not self.total:
            return 0.0, 0.0, 0.0
        variance = (1 - self.correlation) * self._squared_errors + self.correlation * self._errors**2
        factor = math.exp(math.sqrt(variance) / (self.total - self._unbounded_damage))
        return self.total, (self.total - self._unbounded_damage) / factor, self.total * factor
