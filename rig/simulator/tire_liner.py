"""The acceleration of a point on the liner of a rolling tire.

The belt runs at constant speed V along a fixed curve, so its normal acceleration is V² times the
curvature. In the contact it takes the drum's curvature, and the AC-coupled sensor shows a dip of
V²(1/R + 1/R_drum). A closed belt must turn by 360° in all, so the curvature lost in the contact returns
in two shoulders, which decay like a string under tension on an elastic foundation. Bending stiffness
rounds the edges, and adds ripples that repeat in every revolution.
"""

from math import radians, tau

import numpy as np
from numpy.typing import NDArray

from acquisition.blocks import Floats
from rig.simulator.motion import GRAVITY, Rolling
from rig.simulator.noise import Noise, make_bandpass
from rig.simulator.road import Surface
from rig.simulator.tire import Tire

_EDGE_RAD = radians(0.7)
_ENTRY_DECAY_RAD, _EXIT_DECAY_RAD = radians(13.5), radians(16)
_RIPPLE_WAVELENGTH_RAD = radians(7)
_AXIS_FACTORS = np.array([[1.0], [0.6], [0.5]], dtype=np.float32)


class Liner:
    """Generates the radial, circumferential and lateral acceleration, in g."""

    def __init__(self, tire: Tire, rate_hz: float, seed: int) -> None:
        self._tire = tire
        self._tread_noise = Noise((seed, 1), 3, rate_hz, make_bandpass(600, 2200))
        self._texture_noise = Noise((seed, 2), 3, rate_hz, make_bandpass(100, 500))

    def compute_acceleration(self, rolling: Rolling, surface: Surface) -> Floats:
        tire, angle, factors = self._tire, rolling.angle_rad, self._tire.specimen_factors
        half_contact = tire.compute_half_contact_rad(
            rolling.load_n, rolling.pressure_pa, rolling.temperature_k
        )
        # The liner keeps its radius as the tread wears, so it turns faster at the same drum speed.
        curvature = 2 * tire.diameter_m / tire.worn_diameter_m**2 * tire.flattening
        dip = rolling.belt_m_s**2 * (curvature / GRAVITY)
        dip *= np.tanh(half_contact / (2 * _EDGE_RAD))  # A very short contact does not flatten the belt.

        # The shoulders narrow the dip. This offset keeps its width at half depth equal to the contact angle.
        half_contact += _EDGE_RAD * np.log1p(half_contact * (4.3 / (_ENTRY_DECAY_RAD + _EXIT_DECAY_RAD)))
        past_edge = np.abs(angle) - half_contact
        outside = 0.5 + 0.5 * np.tanh(past_edge / (2 * _EDGE_RAD))
        np.maximum(past_edge, 0, out=past_edge)
        is_entering = angle < 0
        decay = np.where(is_entering, np.float32(_ENTRY_DECAY_RAD), np.float32(_EXIT_DECAY_RAD))
        decay *= factors.shoulder_decay * (np.maximum(rolling.pressure_pa, 20e3) / 200e3) ** 0.15
        envelope = outside * np.exp(-past_edge / decay)
        ripple = tire.ripple * np.sin(past_edge * (tau / _RIPPLE_WAVELENGTH_RAD / factors.ripple_wavelength))
        radial = envelope * (half_contact / decay + ripple) + outside - 1
        # The liner lies inside the belt's neutral plane, so it speeds up wherever the curvature falls.
        edge = 4 * outside * (1 - outside) * np.sign(angle)
        shape = np.stack([radial, 0.34 * edge, 0.03 * (1 - outside) - 0.02 * edge])

        # Vibration is assumed to grow as V^1.5, from its fraction of the dip at 80 km/h.
        vibration_scale = dip * np.sqrt(22.2 / np.maximum(rolling.belt_m_s, 1))
        tread_rms = vibration_scale * _compute_vibration_rms(past_edge, outside, is_entering, surface)
        texture_rms = vibration_scale * surface.texture * (0.3 + outside * np.exp(-past_edge))
        span = rolling.first, rolling.count
        vibration = tread_rms * self._tread_noise.generate_samples(*span)
        vibration += texture_rms * self._texture_noise.generate_samples(*span)
        total = dip * shape + _AXIS_FACTORS * vibration
        gravity_g = np.minimum(rolling.belt_m_s, 1)  # At rest the AC coupling removes gravity.
        total[0] += gravity_g * np.cos(angle)
        total[1] += gravity_g * np.sin(angle)
        return total


def _compute_vibration_rms(
    past_edge: Floats, outside: Floats, is_entering: NDArray[np.bool_], surface: Surface
) -> Floats:
    """Return the RMS as a fraction of the dip: tread blocks impact at the entry and release at the exit.

    With the surface's factors at one, these are the levels of a real liner recording at 80 km/h.
    """
    peak = np.exp(-(((past_edge - radians(2)) / radians(3)) ** 2))
    entry_rms = surface.entry * (0.19 * peak + 0.12 * np.exp(-past_edge / radians(24)))
    exit_rms = surface.exit * (0.06 * peak + 0.028 * np.exp(-past_edge / radians(50)))
    return 0.006 + 0.006 * (1 - outside) + outside * np.where(is_entering, entry_rms, exit_rms)
