"""Surfaces and obstacles. No measured amplitudes were found for them, so all of these are assumed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import tau
from typing import NamedTuple

import numpy as np

from acquisition.blocks import Floats
from acquisition.errors import RefusedError
from rig.simulator.motion import Rolling

_RINGING_DURATION_S = 0.8


@dataclass(frozen=True)
class Surface:
    entry: float  # tread vibration before the contact; 1 is a real recording, possibly on a wet road
    exit: float  # tread vibration after the contact
    texture: float  # RMS from 100 to 500 Hz, as a fraction of the radial dip
    roughness: float  # of the long waves that excite the spindle; 1 is a dry road


SURFACES = {
    "dry": Surface(entry=0.35, exit=0.7, texture=0.003, roughness=1.0),
    "wet": Surface(entry=1.0, exit=1.0, texture=0.006, roughness=1.4),
    "rough": Surface(entry=0.7, exit=1.6, texture=0.03, roughness=3.0),
}

# For each edge of an obstacle: its distance from the first edge in m, and its amplitude.
OBSTACLES = {
    "cleat": ((0.0, 1.0), (0.1, -0.6)),
    "pothole": ((0.0, -0.7), (0.45, 1.6)),
}


class Mode(NamedTuple):
    hz: float
    damping: float


class Strike(NamedTuple):
    """One edge of an obstacle."""

    time_s: float
    amplitude: float  # 1 is a nominal cleat at 50 km/h


# The belt's modes on its sidewalls: vertical, torsional and oval.
_BELT_MODES = (Mode(82, 0.05), Mode(38, 0.08), Mode(112, 0.04))


def get_surface(name: str) -> Surface:
    if name not in SURFACES:
        raise RefusedError(f"The simulator has no surface {name!r}, only {', '.join(SURFACES)}.")
    return SURFACES[name]


def make_strikes(kind: str, time_s: float, speed_m_s: float, random: np.random.Generator) -> list[Strike]:
    """Return the edges of one obstacle of random size, which the tire reaches at `time_s`."""
    if kind not in OBSTACLES:
        raise RefusedError(f"The simulator has no obstacle {kind!r}, only {', '.join(OBSTACLES)}.")
    if speed_m_s < 0.1:
        return []
    height, length = random.uniform(0.7, 1.4, 2)
    amplitude = height * (speed_m_s / 13.9) ** 0.8
    return [
        Strike(time_s + length * metres / speed_m_s, amplitude * sign) for metres, sign in OBSTACLES[kind]
    ]


def compute_ringing(modes: Sequence[Mode], strikes: Iterable[Strike], rolling: Rolling) -> Floats | None:
    """Return each mode's free response to `strikes` in a row, or None if no strike is recent."""
    time_s = rolling.time_s
    recent = [strike for strike in strikes if time_s[0] - _RINGING_DURATION_S <= strike.time_s <= time_s[-1]]
    if not recent:
        return None
    hz, damping = np.array(modes).T[:, :, None]
    rows = np.zeros((len(modes), rolling.count), dtype=np.float32)
    for strike in recent:
        span = slice(*time_s.searchsorted([strike.time_s, strike.time_s + _RINGING_DURATION_S]))
        phase = tau * hz * (time_s[span] - strike.time_s)
        rows[:, span] += strike.amplitude * np.exp(-damping * phase) * np.sin(phase)
    return rows * np.minimum(rolling.load_n / 3e3, 1) ** 0.5


def add_liner_ringing(acceleration: Floats, strikes: Iterable[Strike], rolling: Rolling) -> None:
    """Add the belt's modal response in place, in g and in the rotating frame of the sensor."""
    if (response := compute_ringing(_BELT_MODES, strikes, rolling)) is not None:
        bounce, twist, oval = response
        angle = rolling.angle_rad
        acceleration[0] += 45 * bounce * np.cos(angle) + 25 * oval * np.cos(2 * angle)
        acceleration[1] += 45 * bounce * np.sin(angle) + 30 * twist
        acceleration[2] += 6 * oval
