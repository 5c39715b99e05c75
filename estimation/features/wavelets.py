"""Morlet wavelets, defined by their spectra. Frequencies are in cycles a sample."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from acquisition.blocks import Floats

_TAIL = 5  # deviations from its centre, past which a Gaussian is negligible


@dataclass(frozen=True)
class Morlet:
    centre: float
    deviation: float

    @property
    def octave(self) -> int:
        """How many times the rate can be halved before the wavelet passes Nyquist's frequency."""
        return max(math.floor(-math.log2(self.centre + _TAIL * self.deviation)) - 1, 0)

    def compute_response(self, frequencies: Floats) -> Floats:
        """Return the gain at `frequencies`. It is zero at 0 Hz, and the impulse response has unit L1 norm."""
        return self._compute_zero_mean_gaussian(frequencies) / self._norm

    @cached_property
    def _norm(self) -> float:
        length = 1 << math.ceil(math.log2(_TAIL / self.deviation))
        return float(np.abs(np.fft.ifft(self._compute_zero_mean_gaussian(np.fft.fftfreq(length)))).sum())

    def _compute_zero_mean_gaussian(self, frequencies: Floats) -> Floats:
        gaussian = partial(compute_periodic_gaussian, deviation=self.deviation, period=1.0)
        offset = gaussian(np.array(self.centre)) / gaussian(np.array(0.0))
        return gaussian(frequencies - self.centre) - offset * gaussian(frequencies)


def compute_periodic_gaussian(x: Floats, deviation: float, period: float) -> Floats:
    """Return a Gaussian of height one, repeated at every `period`."""
    nearest = (x + period / 2) % period - period / 2
    repeats = round(_TAIL * deviation / period)
    return np.sum(
        [np.exp(-0.5 * ((nearest + n * period) / deviation) ** 2) for n in range(-repeats, repeats + 1)], 0
    )


def compute_bandwidth(scale: float) -> float:
    """Return the standard deviation in frequency of the Gaussian that averages over `scale` samples."""
    return 0.1 / scale


def build_filter_bank(octaves: int, per_octave: int) -> list[Morlet]:
    """Return wavelets from high to low frequency, spaced as by Andén and Mallat.

    Adjacent wavelets cross at half power. Those that would last longer than 2**octaves samples keep a
    constant bandwidth, and are spaced linearly down to zero.
    """
    step, narrowest = 2 ** (1 / per_octave), compute_bandwidth(2**octaves)
    centre = max(1 / (1 + step**3), 0.35)
    bank = [Morlet(centre, centre * (step - 1) / (step + 1) / math.sqrt(math.log(2)))]
    while bank[-1].deviation > narrowest * step:
        bank.append(Morlet(bank[-1].centre / step, bank[-1].deviation / step))
    elbow = bank[-1].centre
    return bank + [Morlet(elbow * n / per_octave, narrowest) for n in range(per_octave - 1, 0, -1)]
