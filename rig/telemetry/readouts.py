"""Keeps one model's latest estimates, and summarises them for displays."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable
from typing import Any

from acquisition.signals import Signal
from acquisition.units import N_PER_KGF
from estimation.columns import to_mapping
from estimation.force import statuses
from estimation.interface import ClassEstimate, DamageEstimate, ForceEstimate
from rig.telemetry.status import Readout

MAX_AGE_S = 2.0  # An estimate is current for this long, plus two of its windows.
_RECENT_COUNT = 40


class ReadoutBuffer:
    """The model's thread adds estimates. Any thread may get the readout."""

    def __init__(self, model_name: str, task: str, rate_hz: float, load: Signal) -> None:
        self._model_name, self._task, self._load = model_name, task, load
        self._max_age_samples = MAX_AGE_S * rate_hz
        self._recent: deque[Any] = deque(maxlen=_RECENT_COUNT)
        self._last_valid: dict[str, Any] = {}  # by gauge; other tasks have the one key ""

    def add_estimates(self, estimates: Iterable[Any]) -> None:
        for estimate in estimates:
            self._recent.append(estimate)
            if not isinstance(estimate, ForceEstimate) or estimate.status == statuses.OK:
                self._last_valid[getattr(estimate, "channel", "")] = estimate

    def get_readout(self, sample: int, processed_sample: int, failure: Exception | None) -> Readout:
        """Return the readout at `sample`, when the model has got as far as `processed_sample`."""
        recent, last_valid = list(self._recent.copy()), list(self._last_valid.copy().values())
        text, latest, is_stale = statuses.STALE, {"status": statuses.STALE}, True
        if failure:
            text = f"stale: the model failed ({failure})"
        elif sample - processed_sample <= self._max_age_samples:
            if recent and self._is_current(recent[-1], sample):
                text = self._format_estimate(recent[-1], last_valid)
                latest, is_stale = to_mapping(recent[-1]), False
            elif self._task == "anomaly":  # It gives estimates only for events.
                text, latest, is_stale = "no event", {}, False
        recent_rows, valid_rows = list(map(to_mapping, recent)), list(map(to_mapping, last_valid))
        return Readout(self._model_name, self._task, text, is_stale, latest, recent_rows, valid_rows)

    def _is_current(self, estimate: Any, sample: int) -> bool:
        start, end = estimate[0], getattr(estimate, "end_sample", estimate[0])
        return sample - end <= self._max_age_samples + 2 * (end - start)

    def _format_estimate(self, estimate: Any, last_valid: list[Any]) -> str:
        if isinstance(estimate, ClassEstimate):
            return f"{estimate.label} ({estimate.confidence:.0%})"
        if isinstance(estimate, DamageEstimate):
            return ", ".join(f"{gauge.channel} {gauge.total:.3g} ({gauge.status})" for gauge in last_valid)
        force, low, high, measured = (
            self._load.format_value(kgf * N_PER_KGF)
            for kgf in (estimate.force_kgf, estimate.low_kgf, estimate.high_kgf, estimate.measured_kgf)
        )
        parts = [
            f"{force} ({low} to {high})" if estimate.status == statuses.OK else estimate.status,
            "" if math.isnan(estimate.measured_kgf) else f"measured at that contact {measured}",
            estimate.warning,
        ]
        return ", ".join(filter(None, parts))
