"""Quality metrics of one channel, computed from its raw counts."""

from math import nan
from typing import NamedTuple

import numpy as np

from acquisition.daq.interface import Counts
from acquisition.recording import Channel

_FULL_SCALE_COUNTS = 1 << 15  # The thresholds are in counts of a 16-bit converter.
_RAIL_COUNTS = 32_700
_NOISE_FLOOR_COUNTS = 8  # The peak-to-peak range of ADC noise.


class ChannelQuality(NamedTuple):
    """`mean`, `noise` and `hum` are in the channel's unit."""

    mean: float
    noise: float  # RMS about the mean, which on a rolling tire includes the signal.
    hum: float  # RMS at the mains frequency; NaN if the duration or the rate is too low.
    clipped: float  # The fraction of samples at the ADC's rail or at the sensor's saturation level.
    flat: bool  # The channel has ADC noise only.


def measure_quality(counts: Counts, channel: Channel, rate_hz: float, mains_hz: float) -> ChannelQuality:
    mean = float(counts.mean())
    level, above = channel.apply_scale(np.array([mean, mean + 1]))
    step, spread = abs(float(above - level)), float(counts.std())
    clipped = measure_clipped_fraction(counts, channel)
    if _repeats_values(channel):
        return ChannelQuality(float(level), spread * step, nan, clipped, False)
    is_flat = spread / _get_divisor(channel) < _NOISE_FLOOR_COUNTS / 3
    hum = _measure_hum(counts, rate_hz, mains_hz) * step
    return ChannelQuality(float(level), spread * step, hum, clipped, is_flat)


def _repeats_values(channel: Channel) -> bool:
    return bool(channel.setup and channel.setup.measurement in ("thermocouple", "encoder"))


def _get_divisor(channel: Channel) -> int:
    """Return the channel's counts per count of a 16-bit converter."""
    return max(channel.setup.full_scale_count // _FULL_SCALE_COUNTS, 1) if channel.setup else 1


def _measure_hum(counts: Counts, rate_hz: float, mains_hz: float) -> float:
    # Windows hold whole cycles and last at most 1 s, because the mains frequency drifts.
    cycles = int(min(len(counts) / rate_hz, 1) * mains_hz)
    if not cycles or rate_hz <= 2 * mains_hz:
        return nan
    size = round(cycles * rate_hz / mains_hz)
    windows = counts[: len(counts) // size * size].reshape(-1, size).astype(np.float32)
    # Contacts have a harmonic near the mains frequency at most speeds, so clip their peaks first.
    low, high = np.percentile(counts[:: len(counts) // 5000 * 2 + 1], [25, 75])
    windows = windows.clip(2 * low - high - 1, 2 * high - low + 1)
    windows -= windows.mean(axis=1, keepdims=True)
    phase = 2 * np.pi * mains_hz / rate_hz * np.arange(size)
    components = windows @ np.column_stack([np.sin(phase), np.cos(phase)]).astype(np.float32) / size
    return float(np.sqrt(2 * (components**2).sum(axis=1).mean()))


def measure_clipped_fraction(counts: Counts, channel: Channel) -> float:
    if channel.setup and _repeats_values(channel):
        return float(np.mean(np.abs(counts) >= channel.setup.full_scale_count))
    if (divisor := _get_divisor(channel)) > 1:
        counts = counts // divisor
    low, high = int(counts.min()), int(counts.max())
    clipped = 0
    for limit, is_near_limit in (
        (low, counts <= min(low + _NOISE_FLOOR_COUNTS, high)),
        (high, counts >= max(high - _NOISE_FLOOR_COUNTS, low)),
    ):
        at_limit = np.count_nonzero(counts == limit)
        # The density of noise falls towards an extreme value; saturation concentrates samples there.
        is_saturated = high - low > 4 * _NOISE_FLOOR_COUNTS and at_limit >= max(
            10, np.count_nonzero(is_near_limit) / 2
        )
        if is_saturated or abs(limit) >= _RAIL_COUNTS:
            clipped += int(at_limit)
    return min(clipped / len(counts), 1.0)
