"""The feature row of a multichannel window: logarithms of its scattering transform or of its spectrum."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft

from acquisition.blocks import Floats
from acquisition.errors import RefusedError
from estimation.features.scattering import Scattering
from estimation.settings import parse_number

METHODS = ("scattering", "fft")
SETTINGS = {
    "J": "the slowest wavelet lasts about 2^J samples (default: a sixteenth of the window)",
    "Q": "wavelets in each octave of the first layer (default 4)",
    "T": "samples that each scattering coefficient averages (default: half of 2^J)",
}
MAX_WINDOW_SAMPLES = 1 << 19
_BAND_COUNT = 64
_FLOOR = 1e-6  # of a channel's deviation: the level of rounding errors
_get_scattering = lru_cache(maxsize=4)(Scattering)


@dataclass(frozen=True)
class FeatureExtractor:
    """Stored models depend on these features, so a changed computation needs a new method name."""

    method: str
    samples: int
    octaves: int
    per_octave: int
    average: int

    @classmethod
    def from_settings(cls, method: str, samples: int, settings: Mapping[str, str]) -> FeatureExtractor:
        if samples > MAX_WINDOW_SAMPLES:
            raise RefusedError(
                f"A window has {samples} samples, but may have {MAX_WINDOW_SAMPLES}. Set --window."
            )
        octaves = int(parse_number(settings, "J", max(round(math.log2(samples)) - 4, 3), 2, 19))
        per_octave = int(parse_number(settings, "Q", 4, 1, 16))
        default_average = max(2 ** (octaves - 1), samples // 32)
        average = int(parse_number(settings, "T", default_average, 1, MAX_WINDOW_SAMPLES))
        return cls(method, samples, octaves, per_octave, average)

    def compute_row(self, window: Floats) -> Floats | None:
        """Return the row for a window (channel, sample); None if a channel is constant or has NaN."""
        if not np.isfinite(window).all() or not np.ptp(window, axis=1).all():
            return None
        centred = window - window.mean(axis=1, keepdims=True)  # an accelerometer's zero drifts
        floor = _FLOOR * centred.std(axis=1, keepdims=True)
        compute = _compute_spectrum_features if self.method == "fft" else self._compute_scattering_features
        return compute(centred, floor).ravel()

    def _compute_scattering_features(self, window: Floats, floor: Floats) -> Floats:
        scattering = _get_scattering(self.samples, self.octaves, self.per_octave, self.average)
        coefficients, first_order_count = scattering(window), len(scattering.first)
        drift = coefficients[:, :1].std(axis=2)
        # One impact can cause most of a window's damage, so first-order maxima are features too.
        peaks = coefficients[:, 1 : 1 + first_order_count].max(axis=2)
        means = np.log(coefficients[:, 1:].mean(axis=2) + floor)
        # Normalised by the first order, the second measures modulation independently of level.
        parents = [path[0] for path in scattering.paths[1 + first_order_count :]]
        means[:, first_order_count:] -= means[:, parents]
        return np.hstack([np.log(drift + floor), means, np.log(peaks + floor)])


def _compute_spectrum_features(window: Floats, floor: Floats) -> Floats:
    """Return amplitudes in log-spaced bands. Only the ends are tapered, so that impacts keep their weight."""
    samples = window.shape[1]
    from_end = np.minimum(np.arange(samples), np.arange(samples)[::-1]) / samples
    taper = np.sin(np.pi / 2 * np.minimum(from_end / 0.05, 1)) ** 2
    power = np.abs(fft.rfft(window * taper, norm="forward")) ** 2
    edges = np.unique(np.geomspace(1, power.shape[1], _BAND_COUNT, endpoint=False).astype(int))
    return np.log(np.sqrt(np.add.reduceat(power, edges, axis=1)) + floor)
