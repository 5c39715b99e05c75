"""Delays an estimate that may stem from a burst until a later reading has confirmed its pressure."""

import math
from collections import deque
from dataclasses import dataclass

from acquisition.blocks import SampleHistory
from estimation.force import statuses
from estimation.interface import ForceEstimate

_POLL_INTERVAL_S = 0.025  # longer than a control cycle
_TIMEOUT_S = 1.0  # longer than the update interval of a slow gauge
_MAX_DROP = 0.02


@dataclass
class _PendingEstimate:
    estimate: ForceEstimate
    pressure_pa: float  # NaN if no confirmation is needed
    polled_sample: int
    has_dropped: bool = False


class PressureHold:
    """After a burst, contacts lengthen before the gauge shows it, which would read as a higher load."""

    def __init__(self, rate_hz: float) -> None:
        self._poll_samples = round(_POLL_INTERVAL_S * rate_hz)
        self._timeout_samples = round(_TIMEOUT_S * rate_hz)
        self._pending: deque[_PendingEstimate] = deque()
        self._drop_sample = -1  # at which a drop was read, until the estimates have passed it

    def add_estimate(self, estimate: ForceEstimate, pressure_pa: float = math.nan) -> None:
        """If `pressure_pa` is given, hold `estimate` and its successors until a reading differs from it."""
        self._pending.append(_PendingEstimate(estimate, pressure_pa, estimate.sample))

    def release_estimates(self, history: SampleHistory, *, is_final: bool = False) -> list[ForceEstimate]:
        """Return the estimates that `history` settles, in order. With `is_final`, return all."""
        for pending in self._pending:  # All are polled now, because `history` discards old readings.
            self._poll_pressure(pending, history)
        released = []
        while self._pending and (is_final or math.isnan(self._pending[0].pressure_pa)):
            pending = self._pending.popleft()
            estimate = pending.estimate
            if pending.has_dropped:
                self._drop_sample = max(self._drop_sample, pending.polled_sample)
            if estimate.sample >= self._drop_sample:
                self._drop_sample = -1
            elif estimate.status == statuses.OK:
                estimate = ForceEstimate.without_force(
                    estimate.sample, statuses.PRESSURE_CHANGING, estimate.measured_kgf
                )
            released.append(estimate)
        return released

    def _poll_pressure(self, pending: _PendingEstimate, history: SampleHistory) -> None:
        while (
            not math.isnan(pending.pressure_pa) and pending.polled_sample + self._poll_samples < history.stop
        ):
            pending.polled_sample += self._poll_samples
            pressure_pa = history.get_signal("pressure", pending.polled_sample)
            is_timed_out = pending.polled_sample >= pending.estimate.sample + self._timeout_samples
            pending.has_dropped = pressure_pa < (1 - _MAX_DROP) * pending.pressure_pa
            if pressure_pa != pending.pressure_pa or is_timed_out:
                pending.pressure_pa = math.nan
