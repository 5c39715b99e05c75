"""Features that separate events from plain road in a continuous log, where no clip delimits them."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from acquisition.blocks import Floats
from estimation.anomaly.features import compute_statistics, split_octaves
from estimation.anomaly.finder import MIN_SEGMENT_SAMPLES

# Fractions of the segment, which is centred on the peak.
_STATISTICS_WIDTHS, _FILTER_WIDTH, _PEAK_WIDTH = (0.25, 0.365), 0.417, 0.104
_PROFILE_EDGES = 0.5 + np.array([-192, -128, -80, -45, -22, -8, 8, 22, 45, 80, 128, 192]) / 384
_DILATIONS = (1, 2, 3, 5, 8)
MIN_LOG_SEGMENT_SAMPLES = 192  # the widest filter must fit into _FILTER_WIDTH of it
_BATCH_SIZE = 64  # so that the work stays in the cache


def compute_log_features(values: Floats) -> Floats:
    """Return a row for each decimated segment (segment, channel, sample). NaN input gives NaN features."""
    if len(values) > _BATCH_SIZE:
        batches = np.split(values, range(_BATCH_SIZE, len(values), _BATCH_SIZE))
        return np.vstack(list(map(compute_log_features, batches)))
    with np.errstate(all="ignore"):
        parts = [compute_statistics(_crop_centre(values, width)) for width in _STATISTICS_WIDTHS]
        parts += [_compute_profile(_crop_centre(values, 1.0))]
        parts += _compute_filter_extremes(_crop_centre(values, _FILTER_WIDTH))
    return np.hstack([part.reshape(len(values), -1) for part in parts], dtype=np.float32)


def _crop_centre(values: Floats, fraction: float) -> Floats:
    width = max(round(fraction * values.shape[2]), MIN_SEGMENT_SAMPLES)
    cropped = values[..., (values.shape[2] - width) // 2 :][..., :width]
    return (cropped - cropped.mean(axis=2, keepdims=True)).astype(np.float32)


def _compute_profile(values: Floats) -> Floats:
    """Return the log power of five octaves and of their sum over time, relative to that at the peak."""
    power = np.abs(split_octaves(fft.dct(values.reshape(-1, values.shape[2])))) ** 2
    power[:, -1] = power.sum(axis=1)
    edges = np.rint(_PROFILE_EDGES * values.shape[2]).astype(int)
    levels = np.add.reduceat(power, edges[:-1], axis=2) / np.diff(edges)
    margin = round((1 - _PEAK_WIDTH) / 2 * values.shape[2])
    return np.log((levels + 1e-15) / (power[..., margin:-margin].mean(axis=2, keepdims=True) + 1e-15))


def _compute_filter_extremes(values: Floats) -> list[Floats]:
    """Return the crest factors and gains of random dilated filters, which respond to pulse shapes."""
    parts, normalized = [], values / (values.std(axis=2, keepdims=True) + 1e-15)
    for dilation, kernels in zip(_DILATIONS, _get_kernels(), strict=True):
        taps = sliding_window_view(normalized, values.shape[2] - 8 * dilation, axis=2)[:, :, ::dilation]
        responses = kernels.T @ np.ascontiguousarray(taps)
        rms = np.sqrt(np.vecdot(responses, responses) / responses.shape[3]) + 1e-6
        parts += [responses.max(axis=3) / rms, responses.min(axis=3) / rms, np.log(rms)]
    return parts


@cache
def _get_kernels() -> Floats:
    """Return zero-mean random walks. Unlike Generator, RandomState gives the same stream in every NumPy."""
    walks = np.random.RandomState(0).normal(size=(len(_DILATIONS), 9, 24)).cumsum(axis=1)
    return (walks - walks.mean(axis=1, keepdims=True)).astype(np.float32)
