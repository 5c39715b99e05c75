"""Damage from accelerometers alone, window by window, live or replayed."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from acquisition.blocks import Block, Floats, SampleHistory
from acquisition.recording import Track
from estimation.fatigue.estimator import DamageEstimator, DamageSum
from estimation.fatigue.model_format import decode_config
from estimation.interface import DamageEstimate
from estimation.windows import ModelInputs, WindowBuffer, is_discontinuous, scale_block
from learning.model_file import Model

OK, PARTIAL, UNFAMILIAR, NO_SIGNAL, TOO_SHORT = "ok", "partial", "unfamiliar", "no_signal", "too_short"
AT_REST = "at_rest"
_MAX_REST_SPEED_M_S, _MAX_REST_LOAD_N = 0.3, 100.0
_MIN_REMAINDER_FRACTION = 0.1  # of a window


class DamageStream:
    def __init__(self, model: Model, tracks: Sequence[Track]) -> None:
        inputs = ModelInputs.from_model(model)
        self.channels, self._factors = inputs.names, inputs.get_unit_factors(tracks)
        self._features = decode_config(model.card).features
        self._estimator, self._sums = DamageEstimator.from_model(model), _create_sums(model)
        self._length = self._features.samples
        self._detects_rest = model.card.format >= 2  # format 1 keeps its estimates
        self._buffer, self._history = WindowBuffer(self._length), SampleHistory()
        self._next_sample = 0  # the sample up to which damage has been estimated

    def push(self, block: Block) -> list[DamageEstimate]:
        block, estimates = _append_rest_flags(scale_block(block, self._factors)), []
        if is_discontinuous(block, self._history):
            estimates += self.finish()
            self._next_sample = block.start
        self._history.push(block)
        self._history.discard_before(block.stop - self._length)
        for window in self._buffer.push(block).values:
            estimates += self._estimate_window(window, self._next_sample + self._length)
        return estimates

    def finish(self) -> list[DamageEstimate]:
        """Estimate the remainder of a recording, as its fraction of the last whole window."""
        history = self._history
        if history.stop - self._next_sample < _MIN_REMAINDER_FRACTION * self._length:
            return []
        is_whole = history.stop - history.start == self._length
        window = history.get_window(history.start, history.stop) if is_whole else None
        return self._estimate_window(window, history.stop)

    def _estimate_window(self, window: Floats | None, stop: int) -> list[DamageEstimate]:
        start, self._next_sample = self._next_sample, stop
        fraction = (stop - start) / self._length
        if window is None or (row := self._features.compute_row(window[:-1])) is None:
            results = [(math.nan, math.nan, TOO_SHORT if window is None else NO_SIGNAL)] * len(self._sums)
        else:
            logs, half_widths = self._estimator(row[None])
            statuses = np.where(np.isnan(half_widths[0]), UNFAMILIAR, OK if fraction == 1 else PARTIAL)
            factors = 10 ** half_widths[0] / fraction  # the cycles may lie anywhere in the window
            damages = fraction * 10 ** logs[0]
            results = list(zip(damages.tolist(), factors.tolist(), statuses.tolist(), strict=True))
        if self._detects_rest and window is not None and np.fmin.reduce(window[-1, start - stop :]) == 1:
            results = [(0.0, 1.0, AT_REST) if math.isnan(result[1]) else result for result in results]
        estimates = []
        for (gauge, running_sum), (damage, factor, status) in zip(self._sums.items(), results, strict=True):
            running_sum.add_window(stop - start, damage, damage * factor)
            values = damage, damage / factor, damage * factor, status, *running_sum.get_interval()
            estimates.append(DamageEstimate(start, stop, gauge, *values))
        return estimates


def summarise_estimates(model: Model, estimates: Iterable[DamageEstimate]) -> list[DamageEstimate]:
    """Return one recording's damage on each gauge. `total` stays the run's sum up to its end."""
    windows, summaries = list(estimates), []
    for gauge, running_sum in _create_sums(model).items():
        if not (gauge_windows := [window for window in windows if window.channel == gauge]):
            continue
        for window in gauge_windows:
            running_sum.add_window(window.end_sample - window.start_sample, window.damage, window.high)
        damage, low, high = running_sum.get_interval()
        status = OK if damage else AT_REST
        if running_sum.is_unbounded:
            status = next(window.status for window in gauge_windows if math.isnan(window.high))
            damage = damage or math.nan
        last = gauge_windows[-1]._replace(damage=damage, low=low, high=high, status=status)
        summaries.append(last._replace(start_sample=gauge_windows[0].start_sample))
    return summaries


def _append_rest_flags(block: Block) -> Block:
    """Append a row that is 1 for a stopped drum or a lifted tire, and NaN before the first reading."""
    readings = block.readings
    speed, load = (np.abs(readings.get_column(name)) for name in ("speed", "load"))
    is_at_rest = (speed < _MAX_REST_SPEED_M_S) | (load < _MAX_REST_LOAD_N)
    flags = np.where(np.isnan(speed) & np.isnan(load), np.nan, is_at_rest)
    steps = readings.sample[1:].searchsorted(np.arange(block.start, block.stop), "right")
    return replace(block, values=np.vstack([block.values, flags[steps]]))


def _create_sums(model: Model) -> dict[str, DamageSum]:
    gauges, regressions = decode_config(model.card).gauges, DamageEstimator.from_model(model).regressions
    pairs = zip(gauges, regressions, strict=True)
    return {gauge.name: DamageSum(float(regression.correlation)) for gauge, regression in pairs}
