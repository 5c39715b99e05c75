"""Tracks a known rotation from one contact to the next."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from acquisition.blocks import Floats, SampleHistory
from labeling.contacts import CLIPPED, DROPOUT, FLAT, NO_CONTACT, OFF_BEAT, Contact
from labeling.segments import POINT_COUNT, Dip, cut_segment, find_dip, get_half_span

SEARCH_DEG = 22.0
_ON_TIME_DEG = 0.15
_OFF_BEAT_DEG = 4.0  # A load step changes the rolling radius, and so the timing, by slightly less.
_MAX_MISSED_COUNT = 4  # consecutive revolutions without a trusted contact before the lock is lost
_WRONG_PERIOD_COUNT = 4  # consecutive contacts that indicate a multiple or a fraction of the period
_BASELINE_BIN_COUNT = 60


def is_valid_period(samples: float, rate_hz: float) -> bool:
    """Return True if a revolution of `samples` is plausible and resolves the contact."""
    return samples > 30 and 0.012 < samples / rate_hz < 2.5


class RotationState(NamedTuple):
    """The state at the last trusted contact. The period is negative when tracking backwards in time."""

    centre: float
    period: float
    growth: float = 0.0  # of log(period) per revolution
    interval: tuple[float, int] | None = None  # mean period and revolution count since the previous contact
    last_growth: float = 0.0

    def predict_contact(self, turns: int) -> tuple[float, float]:
        """Return the centre and the period predicted `turns` revolutions ahead."""
        half = math.exp(self.growth * turns / 2)
        return self.centre + self.period * half * turns, self.period * half * half

    def update_with_contact(self, centre: float, turns: int) -> RotationState:
        if not turns:
            return self._replace(centre=centre)
        mean = (centre - self.centre) / turns
        growth = measured = self.growth
        if self.interval:
            before, turns_before = self.interval
            measured = math.log(mean / before) / ((turns + turns_before) / 2)
            # A small acceleration must be measured twice, or jitter would be extrapolated.
            growth = measured if abs(measured) > 0.006 else sorted((0.0, measured, self.last_growth))[1]
        return RotationState(centre, mean * math.exp(growth * turns / 2), growth, (mean, turns), measured)


class ContactShape(NamedTuple):
    outline: Floats  # the segment over its depth
    gain: float  # the depth over ω², which is independent of speed
    width_deg: float

    @classmethod
    def from_segment(cls, segment: Floats, dip: Dip, period: float) -> ContactShape:
        return cls(segment / dip.depth, dip.depth * period**2, dip.width_deg)

    def has_similar_gain(self, other: ContactShape) -> bool:
        return 0.7 < self.gain / other.gain < 1.4

    def measure_distance(self, other: ContactShape) -> float:
        if not self.has_similar_gain(other):
            return math.inf
        difference = self.outline - other.outline
        return math.sqrt(difference.dot(difference) / POINT_COUNT)


@dataclass
class Tracker:
    """Only a contact that is on time or has a known shape updates the rotation; a corrupted one cannot."""

    rate_hz: float
    polarity: int
    level: float
    rotation: RotationState
    shape: ContactShape
    scatter: float  # running mean of the distance between the shapes of two contacts
    earliest: int  # no sample before this one is read
    turn_count: int = 0  # revolutions from `rotation.centre` to the next contact
    required_stop: int = 0  # the next contact needs the signal at least up to this sample
    _previous_shapes: tuple[ContactShape, ...] = ()  # fallbacks in case `shape` was matched in error
    _unmatched_shapes: tuple[ContactShape, ...] = ()  # the two most recent
    _double_period_count: int = 0
    _half_period_count: int = 0
    _was_dip_absent: bool = False  # in the previous revolution

    @property
    def is_lost(self) -> bool:
        return (
            self.turn_count > _MAX_MISSED_COUNT
            or max(self._double_period_count, self._half_period_count) >= _WRONG_PERIOD_COUNT
            or not is_valid_period(abs(self.rotation.period), self.rate_hz)
        )

    def reverse_direction(self) -> Tracker:
        """Return a tracker that runs the other way in time from the last trusted contact."""
        rotation = RotationState(self.rotation.centre, -self.rotation.period, -self.rotation.growth)
        return replace(
            self,
            rotation=rotation,
            turn_count=0,
            required_stop=0,
            _unmatched_shapes=(),
            _double_period_count=0,
            _half_period_count=0,
        )

    def track_next_contact(self, history: SampleHistory) -> Contact | None:
        """Return the next revolution, or None if its segment is not completely in `history`."""
        centre, period = self.rotation.predict_contact(self.turn_count)
        period = abs(period)
        if (samples := self._read_samples(history, centre, period)) is None:
            return None
        level, noise, lowest = self._measure_baseline(history, centre, period)
        segment = self._cut_segment(samples, centre, period, level)
        dip = find_dip(segment, self.shape.width_deg, SEARCH_DEG)
        has_dip = dip.depth > max(2.5 * noise, 0.3 * self.shape.gain / period**2)
        is_trusted, fault = False, NO_CONTACT
        if has_dip:
            found = centre + dip.offset_deg / 360 * period
            rotation = self.rotation.update_with_contact(found, self.turn_count)
            if (centred_samples := self._read_samples(history, found, abs(rotation.period))) is None:
                return None
            centred = self._cut_segment(centred_samples, found, abs(rotation.period), level)
            is_matched = self._match_shape(ContactShape.from_segment(centred, dip, rotation.period))
            is_trusted = is_matched or abs(dip.offset_deg) < _ON_TIME_DEG
            fault = "" if is_trusted or abs(dip.offset_deg) < _OFF_BEAT_DEG else OFF_BEAT
            if not fault:
                centre, period, samples, segment = found, abs(rotation.period), centred_samples, centred
            # Dips that alternate with absences mean that a fraction of the period is tracked.
            self._half_period_count = self._half_period_count + 1 if self._was_dip_absent else 0
        self._was_dip_absent = not has_dip
        self.rotation, self.turn_count = (rotation, 1) if is_trusted else (self.rotation, self.turn_count + 1)
        self.level = level * self.polarity
        # A second dip in every revolution means that twice the period is tracked.
        self._double_period_count = self._double_period_count + 1 if level - lowest > 0.6 * dip.depth else 0
        period_s, fault = period / self.rate_hz, _classify_constant_runs(samples, fault)
        return Contact(
            centre, period, period_s, segment, dip.depth, dip.width_deg, self.level, self.polarity, fault
        )

    def _match_shape(self, shape: ContactShape) -> bool:
        """Return True if `shape` matches a known one or, as after a load step, a recent unmatched one."""
        tolerance = min(2 * self.scatter + 0.01, 0.35)
        for other in (self.shape, *self._previous_shapes, *self._unmatched_shapes):
            if (distance := shape.measure_distance(other)) <= tolerance:
                self.scatter += 0.15 * (distance - self.scatter) if self.turn_count else 0.0
                self._previous_shapes = (self.shape, *self._previous_shapes[:1])
                self.shape, self._unmatched_shapes = shape, ()
                return True
        self.scatter *= 1.05
        if shape.has_similar_gain(self.shape):
            self._unmatched_shapes = (shape, *self._unmatched_shapes[:1])
        return False

    def _read_samples(self, history: SampleHistory, centre: float, period: float) -> Floats | None:
        """Return the samples that the segment around `centre` spans, or None if any is unavailable."""
        span = get_half_span(period)
        start, self.required_stop = int(centre) - span, int(centre) + span + 1
        if start < self.earliest or self.required_stop > history.stop:
            return None
        return history.get_window(start, self.required_stop)[0]

    def _cut_segment(self, samples: Floats, centre: float, period: float, level: float) -> Floats:
        """Return the segment in `samples` with its dip pointing down and its baseline at zero."""
        segment = cut_segment(samples, centre - (int(centre) - len(samples) // 2), period)
        return segment - level if self.polarity > 0 else -level - segment

    def _measure_baseline(
        self, history: SampleHistory, centre: float, period: float
    ) -> tuple[float, float, float]:
        """Return the level, interquartile range and minimum of the 240° between the last two contacts."""
        size = max(int(period * 2 / 3 / _BASELINE_BIN_COUNT), 1)
        bins = int(period * 2 / 3 / size)
        start = int(centre - math.copysign(period / 2, self.rotation.period)) - size * bins // 2
        if start < self.earliest or not self.turn_count:
            return self.level * self.polarity, 0.0, math.inf
        samples = history.get_window(start, start + size * bins)[0]
        baseline = np.add.reduceat(samples, np.arange(0, size * bins, size)) * (self.polarity / size)
        baseline.sort()
        middle = baseline[bins // 4 : bins - bins // 4]
        return float(np.add.reduce(middle)) / len(middle), float(middle[-1] - middle[0]), float(baseline[0])


def _classify_constant_runs(samples: Floats, fault: str) -> str:
    """Return `fault`, unless the signal is constant for far longer than its quantization explains."""
    is_change = samples[1:] != samples[:-1]
    if bytes(3) not in is_change.tobytes():  # No run has four samples.
        return fault
    starts = np.concatenate(([True], is_change, [True])).nonzero()[0]
    run_lengths = starts[1:] - starts[:-1]
    if len(run_lengths) < 5:
        return FLAT
    longest = int(run_lengths.argmax())
    levels, nominal_run_length = samples[starts[:-1]], np.partition(run_lengths, -5)[-5]
    steps = abs(np.diff(levels))
    if steps[max(longest - 1, 0) : longest + 1].max() < 1.5 * steps.min():
        return fault  # The run begins and ends with a step of one count, so it is quantization.
    at_peak = not fault and levels[longest] in (levels.min(), levels.max())
    min_clipped_length = max(1 + 2 * nominal_run_length, len(samples) / 30)  # 3° does not occur by chance.
    if at_peak and run_lengths[longest] > min_clipped_length:
        return CLIPPED
    return DROPOUT if run_lengths[longest] > 3 + 3 * nominal_run_length else fault
