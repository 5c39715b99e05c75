"""The wheel's state at each step of the plant, and its interpolation to the DAQ's samples."""

from dataclasses import dataclass
from math import tau

import numpy as np

from acquisition.blocks import Floats

STEP_S = 0.02
GRAVITY = 9.80665
MOTION_COLUMN_COUNT = 6  # Any further columns of `Motion.steps` are custom signals.


@dataclass(frozen=True)
class Rolling:
    """An array for each quantity, with a value for each sample."""

    first: int
    time_s: Floats
    turns: Floats  # since the start; the sensor is at the centre of the contact at each whole number
    angle_rad: Floats  # of the sensor from that centre, -π to π, negative on the way in
    belt_m_s: Floats  # the tire's own speed, which is the drum's while they touch
    load_n: Floats  # with run-out
    pressure_pa: Floats
    drum_m_s: Floats
    temperature_k: Floats

    @property
    def count(self) -> int:
        return len(self.time_s)


@dataclass(frozen=True)
class Motion:
    first_step: int
    steps: Floats  # a row for each step: turns, belt speed, load, pressure, drum speed, temperature

    def interpolate_samples(self, first: int, count: int, rate_hz: float, run_out_n: float) -> Rolling:
        """Interpolate `count` samples from sample `first`, which counts from time zero."""
        time_s = np.arange(first, first + count) / rate_hz
        position = time_s / STEP_S
        index = position.astype(np.intp)
        fraction = position - index
        first_row = index[0] - self.first_step
        rows = self.steps[first_row : index[-1] - self.first_step + 2, :MOTION_COLUMN_COUNT].T
        change = np.diff(rows, append=rows[:, -1:])
        index -= index[0]
        turns = rows[0].take(index) + fraction * change[0].take(index)
        slow = rows[1:].astype(np.float32).take(index, axis=1)
        slow += fraction.astype(np.float32) * change[1:].astype(np.float32).take(index, axis=1)
        belt, load, pressure, drum, temperature = slow
        angle = (tau * (turns - np.rint(turns))).astype(np.float32)
        load += np.minimum(0.1 * load, run_out_n) * compute_run_out(angle)
        return Rolling(first, time_s, turns, angle, belt, load, pressure, drum, temperature)


def compute_run_out(angle_rad: Floats) -> Floats:
    """Return the normalized radial force variation: a first and a weaker second harmonic."""
    return np.sin(angle_rad) * (1 + 0.6 * np.cos(angle_rad))
