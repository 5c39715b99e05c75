"""Simulated signals in laboratory units, and a force model's estimates of them."""

import math
from collections import Counter

import numpy as np

from acquisition.blocks import Block
from acquisition.signals import LOAD, PRESSURE, SPEED, TEMPERATURE
from estimation.force import task
from rig.simulator import simulate_recording

AXES = ["radial", "circumferential"]
WITH_LOAD_CELL = [*AXES, "load_cell"]


def simulate_take(duration_s, load_kgf=300, pressure_kpa=200, speed_kmh=50, temperature_c=50, **options):
    """Each condition is a number or a function of time."""

    def convert_profile(signal, value):
        if callable(value):
            return lambda time_s: signal.to_si(value(time_s))
        return None if value is None else signal.to_si(value)

    state = map(convert_profile, (LOAD, PRESSURE, SPEED), (load_kgf, pressure_kpa, speed_kmh))
    options = {"channels": AXES, "seed": 500} | options
    return simulate_recording(
        duration_s, *state, temperature_k=convert_profile(TEMPERATURE, temperature_c), **options
    )


def stream_estimates(model, take, *, transform=lambda values: values, block_size=None, **factors):
    """`transform` changes the channels' values, and `factors` scale the readings by name.

    The load reading is NaN by default, so that the comparison with it cannot hide an error of the model.
    """
    stream = task.open_stream(model, [take.track])
    values = transform(np.stack([take.values(name) for name in stream.channels]))
    factors = {"load": math.nan} | factors
    scales = [factors.get(name, 1) for name in take.readings.names]
    readings = take.readings._replace(values=take.readings.values * scales)
    block_size, estimates = block_size or values.shape[1], []
    for start in range(0, values.shape[1], block_size):
        stop = start + block_size
        estimates += stream.push(Block(start, values[:, start:stop], readings.select_interval(start, stop)))
    return estimates + stream.finish()


def select_ok(estimates):
    return [estimate for estimate in estimates if estimate.status == "ok"]


def get_true_kgf(take, estimates):
    return LOAD.from_si(np.interp([estimate.sample for estimate in estimates], take.centres, take.forces_n))


def compute_errors_kgf(take, estimates):
    ok = select_ok(estimates)
    return np.array([estimate.force_kgf for estimate in ok]) - get_true_kgf(take, ok)


def compute_coverage(take, estimates):
    pairs = zip(select_ok(estimates), get_true_kgf(take, select_ok(estimates)), strict=True)
    return np.mean([estimate.low_kgf <= true_kgf <= estimate.high_kgf for estimate, true_kgf in pairs])


def find_commonest_status(estimates):
    return Counter(estimate.status for estimate in estimates).most_common(1)[0][0]
