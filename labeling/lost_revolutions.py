"""Adds a rejected row for each revolution that was due while the finder followed no rotation."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from acquisition.blocks import Floats
from acquisition.tdms.reader import RecordingReader
from labeling.contacts import FLAT, MAINS_HUM, NO_CONTACT, Contact
from labeling.finder import is_stuck
from labeling.segments import cut_segment, get_half_span
from labeling.tracker import is_valid_period

_MAINS_HZ = np.array([[50.0], [60.0]])
_MIN_HUM_POWER_FRACTION = 0.3
_MAX_FLAT_NOISE_COUNTS = 3  # RMS of a converter with a shorted input
_MAX_FLAT_PERIOD_S = 0.5  # On a slower tire, an intact sensor's signal may be as small as that.
_MIN_DIAGNOSIS_WINDOW_S = 0.1
_MAX_STEADY_PERIOD_CHANGE = 0.02  # between the recording's median period and that next to the interval
_GRID_STEP_S = 0.01
_MIN_LOAD_N = 50.0  # below this, the tire is lifted and the reading is noise


class LostRevolutions:
    """Predicts revolutions from the measured or stated speed, or else from the adjacent contacts' period."""

    def __init__(self, reader: RecordingReader, channel: str) -> None:
        self._reader, self._channel = reader, channel
        self._track = reader.recording.find_track([channel])
        self._readings = reader.load_readings()

    def measure_circumference_m(self, centres: Floats, periods: Floats) -> float:
        """Return the distance that the tire rolls in a revolution, or NaN if the speed is unknown."""
        distances_m = self._get_rolling_speeds_m_s(centres) * periods / self._track.rate_hz
        return float(np.median(distances_m[distances_m > 0])) if (distances_m > 0).any() else np.nan

    def predict(self, centres: Floats, periods: Floats, circumference_m: float) -> Iterator[Contact]:
        """Yield the revolutions missing before, between and after the tracked `centres`, in order."""
        boundaries = sorted({0, *(gap.before_sample for gap in self._track.gaps), self._track.samples})
        nominal_period = float(np.median(periods)) if len(periods) else np.nan
        for start, stop in pairwise(boundaries):
            rows = slice(*centres.searchsorted([start, stop]))
            anchors = np.r_[start, centres[rows], stop]
            anchor_periods = np.r_[np.nan, periods[rows], np.nan]
            is_adjacent = np.diff(anchors) < 1.5 * np.minimum(anchor_periods[:-1], anchor_periods[1:])
            for index in np.flatnonzero(~is_adjacent):
                ends = slice(index, index + 2)
                due = self._interpolate_revolutions(
                    anchors[ends], anchor_periods[ends], nominal_period, circumference_m
                )
                for centre, period in due:
                    span = get_half_span(period) if is_valid_period(period, self._track.rate_hz) else np.inf
                    if start + span <= centre < stop - span - 1:
                        yield self._read_revolution(centre, period)

    def _interpolate_revolutions(
        self, ends: Floats, end_periods: Floats, nominal_period: float, circumference_m: float
    ) -> Iterator[tuple[float, float]]:
        """Return the centre and period of each revolution between two ends. NaN marks an end of signal."""
        is_contact = np.isfinite(end_periods)
        grid = np.linspace(ends[0], ends[1], int(np.ptp(ends) / self._track.rate_hz / _GRID_STEP_S) + 2)
        turns_per_sample = self._get_rolling_speeds_m_s(grid) / circumference_m / self._track.rate_hz
        if not np.isfinite(turns_per_sample).all():
            # Without a speed, a tire that was slowing down may have stopped, so no revolution is due.
            change = abs(end_periods[is_contact] / nominal_period - 1)
            if not len(change) or change.min() > _MAX_STEADY_PERIOD_CHANGE:
                return iter(())
            turns_per_sample = np.full(len(grid), 1 / end_periods[is_contact][change.argmin()])
        turns = np.r_[0, np.cumsum(turns_per_sample[1:] * np.diff(grid))]
        total = turns[-1]
        if is_contact.all():
            due_turns = np.linspace(0, total, round(total) + 1)[1:-1]
        elif is_contact[1]:
            due_turns = (total - np.arange(1, total))[::-1]
        else:
            due_turns = np.arange(1 if is_contact[0] else 0.5, total)
        rates = turns_per_sample[np.minimum(turns.searchsorted(due_turns), len(grid) - 1)]
        return zip(np.interp(due_turns, turns, grid).tolist(), (1 / rates).tolist(), strict=True)

    def _get_rolling_speeds_m_s(self, samples: Floats) -> Floats:
        """Return the drum's speed at each sample: 0 while the tire is lifted, and NaN if unknown."""
        rows = np.maximum(self._readings.sample.searchsorted(samples, "right") - 1, 0)
        load_n, _, speed_m_s = self._readings.values[rows, :3].T
        return np.where(load_n < _MIN_LOAD_N, 0.0, abs(speed_m_s))

    def _read_revolution(self, centre: float, period: float) -> Contact:
        rate_hz, span = self._track.rate_hz, get_half_span(period)
        margin = max(span, round(_MIN_DIAGNOSIS_WINDOW_S * rate_hz / 2))
        start = max(int(centre) - margin, 0)
        samples = self._reader.read_values([self._channel], start, int(centre) + margin + 1)[0]
        samples = np.nan_to_num(samples, posinf=0, neginf=0)
        level = float(np.median(samples))
        segment = cut_segment(samples - level, centre - start, period)
        fault = _diagnose_loss(samples, rate_hz, period)
        return Contact(centre, period, period / rate_hz, segment, 0, 0, level, 1, fault)


def _diagnose_loss(samples: Floats, rate_hz: float, period: float) -> str:
    """Return the reason for which no contact was found in `samples`."""
    steps = np.diff(np.unique(samples))
    is_slow = period > _MAX_FLAT_PERIOD_S * rate_hz
    if is_stuck(samples) or (not is_slow and samples.std() < _MAX_FLAT_NOISE_COUNTS * steps.min()):
        return FLAT
    carriers = np.exp(2j * np.pi * _MAINS_HZ / rate_hz * np.arange(len(samples)))
    hum_power = 2 * (abs(carriers @ (samples - samples.mean())).max() / len(samples)) ** 2
    return MAINS_HUM if hum_power > _MIN_HUM_POWER_FRACTION * samples.var() else NO_CONTACT
