"""The spindle: a few modes excited by the road, measured by accelerometers and strain gauges.

Its frequencies, mode shapes and amplitudes are assumed, not measured.
"""

from collections.abc import Iterable
from math import hypot, tau
from typing import NamedTuple

import numpy as np

from acquisition.blocks import Floats
from rig.simulator.motion import GRAVITY, Rolling
from rig.simulator.noise import Noise
from rig.simulator.road import SURFACES, Mode, Strike, Surface, compute_ringing

_MODES = (Mode(17, 0.12), Mode(31, 0.08), Mode(74, 0.04), Mode(165, 0.03), Mode(340, 0.02), Mode(900, 0.02))
_HZ, _DAMPING = np.array(_MODES, dtype=np.float32).T[:, :, None]
_MODAL_G = np.array([[0.30], [0.22], [0.35], [0.30], [0.20], [0.20]], dtype=np.float32)  # dry, 50 km/h, 3 kN
_IMPACT_G = np.array([[2.5], [2.0], [3.0], [1.5], [0.6], [0.2]], dtype=np.float32)
_EXCITATION_INDICES = [0, 0, 0, 1, 1, 2]  # for each mode: the road's long waves, texture, or tread blocks
# Roughness varies along the road: three sinusoids modulate all excitations, and one more each.
_PATCH_TURNS = np.array([[23.7], [61.3], [9.1], [43.1], [17.9], [33.3]])
_PATCH_DEPTHS = np.hstack([np.full((3, 3), 0.25), 0.1 * np.eye(3)]).astype(np.float32)

# A row for each sensor, vertical then longitudinal, and a column for each mode.
_ACCELEROMETERS = np.array([[1, 0.2, 0.8, -0.5, 0.6, 0.7], [0.15, 1, -0.4, 0.8, 0.5, -0.6]], np.float32)
_GAUGES = np.array([[60, 6, 9, -1.5, 0.5, 0.1], [8, 45, -5, 2.5, 0.4, 0.1]], np.float32)  # µm/m for each g
_STATIC = np.array([[0.08], [0.01]], dtype=np.float32)  # µm/m for each N of load
_WHEEL_KG = 120


class SpindleSignals(NamedTuple):
    acceleration_g: Floats
    strain_um_m: Floats


class Spindle:
    def __init__(self, rate_hz: float, seed: int) -> None:
        self._modes = Noise((seed, 3), len(_MODES), rate_hz, _compute_modal_spectrum)
        self._patch_phases = np.random.default_rng([seed, 4]).random(_PATCH_TURNS.shape)

    def generate_signals(
        self, rolling: Rolling, surface: Surface, strikes: Iterable[Strike]
    ) -> SpindleSignals:
        speed, load = rolling.belt_m_s, rolling.load_n
        phases = rolling.turns / _PATCH_TURNS + self._patch_phases
        patches = np.exp(
            _project_modes(_PATCH_DEPTHS, np.sin((tau * (phases - np.floor(phases))).astype(np.float32)))
        )
        # The road's power grows with speed and pressure. The contact is a low-pass filter for
        # wavelengths shorter than itself.
        drive = _compute_excitation(surface) * patches * np.sqrt(speed / 13.9 * (rolling.pressure_pa / 200e3))
        drive *= (load / 3e3) ** 0.4
        smoothed = speed / np.sqrt(speed**2 + (0.04 * _HZ) ** 2)
        noise = self._modes.generate_samples(rolling.first, rolling.count)
        modes = _MODAL_G * smoothed * drive[_EXCITATION_INDICES] * noise
        if (response := compute_ringing(_MODES, strikes, rolling)) is not None:
            modes += _IMPACT_G * response
        acceleration = _project_modes(_ACCELEROMETERS, modes)
        unbalance = speed**2 * (0.15 / _WHEEL_KG / GRAVITY)
        acceleration[0] += unbalance * np.sin(rolling.angle_rad)
        acceleration[1] += unbalance * np.cos(rolling.angle_rad)
        return SpindleSignals(acceleration, _project_modes(_GAUGES, modes) + _STATIC * load)


def _compute_excitation(surface: Surface) -> Floats:
    """Return the surface's three kinds of excitation, relative to a dry road."""
    this, dry = (
        [road.roughness, road.texture, hypot(road.entry, road.exit)] for road in (surface, SURFACES["dry"])
    )
    return np.divide(this, dry, dtype=np.float32)[:, None]


def _compute_modal_spectrum(hz: Floats) -> Floats:
    ratio = hz / _HZ
    return ratio / np.hypot(1 - ratio**2, 2 * _DAMPING * ratio) / (1 + (ratio / 3) ** 4)


def _project_modes(shapes: Floats, modes: Floats) -> Floats:
    # Not a matrix product, whose rounding depends on the length of the block.
    return (shapes[:, :, None] * modes).sum(1)
