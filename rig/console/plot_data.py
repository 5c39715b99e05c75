"""Reduces arrays to what a plot can resolve, and encodes responses as JSON."""

from typing import Any

import numpy as np
from pydantic_core import to_json

from acquisition.blocks import Floats

POINT_COUNT = 600
_MIN_AMPLITUDE = 1e-6


def encode_json(value: object) -> bytes:
    """Encode dataclasses, paths and arrays too. A number that is not finite becomes null."""
    return to_json(value, inf_nan_mode="null", fallback=lambda array: array.tolist())


def round_values(values: Floats) -> list[Any]:
    """Round to four digits of the largest value, which keeps the JSON short."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0.0) or 1.0
    return np.round(values.astype(float), 3 - int(np.floor(np.log10(largest)))).tolist()


def compute_envelope(values: Floats, bin_count: int = POINT_COUNT) -> Floats:
    """Return the minimum and the maximum of each bin in turn, so that no spike is lost."""
    if len(values) <= 2 * bin_count:
        return values
    starts = np.linspace(0, len(values), bin_count, endpoint=False).astype(int)
    return np.column_stack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)]).ravel()


def compute_spectrum_db(values: Floats) -> Floats:
    """Return the peak amplitude of each band up to half the sample rate, in dB of the channel's unit."""
    window = np.hanning(len(values))
    amplitudes = np.abs(np.fft.rfft((values - values.mean()) * window)) * 2 / window.sum()
    starts = np.linspace(0, len(amplitudes), min(POINT_COUNT, len(amplitudes)), endpoint=False).astype(int)
    return 20 * np.log10(np.maximum(np.maximum.reduceat(amplitudes, starts), _MIN_AMPLITUDE))
