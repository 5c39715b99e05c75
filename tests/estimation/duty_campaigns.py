"""Campaigns to train on: the mixed-duty protocol's states, and a beam that needs no simulator."""

from itertools import product

import numpy as np

from acquisition.recording import Channel
from rig.simulator import simulate_recording
from tests.support import add_recording

SPINDLE = ["spindle_vertical", "spindle_longitudinal"]
GAUGES = ["strain_vertical", "strain_longitudinal"]
RATE_HZ = 2500  # a quarter of the rig's, to save time
ACCELERATION, STRAIN = Channel("acc", "g"), Channel("gauge", "µm/m")


def simulate_ride(seed, surface="dry", speed_kmh=60, load_kgf=300, duration_s=20, **options):
    return simulate_recording(
        duration_s,
        load_kgf * 9.80665,
        speed_m_s=speed_kmh / 3.6,
        channels=["radial", "load_cell", *SPINDLE, *GAUGES],
        surface=surface,
        rate_hz=RATE_HZ,
        seed=seed,
        **options,
    )


def make_mixed_duty(directory, seed, repeats, labeled):
    random = np.random.default_rng(seed)
    states = product(["dry", "wet", "rough"], [30, 60, 90], range(repeats))
    for number, (surface, speed, repeat) in enumerate(states):
        actual = np.array([speed, random.choice([200, 300, 400])]) * random.uniform(0.9, 1.1, 2)
        labels = {"tags": {"speed_class": f"{speed} km/h"}} if repeat < labeled else {"label": "", "tags": {}}
        simulate_ride(1000 * seed + number, surface, *actual).save(directory, f"take{number}", **labels)
    return directory


def make_vibration(seed, seconds=120):
    """Noise at 100 Hz whose level changes each second."""
    random = np.random.default_rng(seed)
    return random.normal(size=100 * seconds) * np.repeat(np.exp(random.uniform(-1, 1, seconds)), 100)


def add_beam(directory, name, seed, seconds=120, extra_signals=None, **metadata):
    """A recording whose strain is proportional to its acceleration."""
    signal = make_vibration(seed, seconds)
    return add_recording(
        directory, name, 100, {ACCELERATION: signal, STRAIN: 50 * signal} | (extra_signals or {}), **metadata
    )
