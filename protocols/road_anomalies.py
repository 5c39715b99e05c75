"""Cleats and potholes, for `train anomaly`. On the simulator, their amplitudes are assumed."""

from itertools import product

from rig import Rig, protocol
from rig import units as u


@protocol
def road_anomalies(
    rig: Rig,
    obstacles=("cleat", "pothole"),
    surfaces=("dry", "rough"),
    speeds=[30, 45, 60, 80] * u.kph,
    loads=[200, 400] * u.kgf,
    check_speeds=[37, 52, 70] * u.kph,
    check_loads=[250, 350] * u.kgf,
    pressure=200 * u.kPa,
    strikes=8,
    spacing=3 * u.s,
) -> None:
    """Strike obstacles at each speed and load, with check takes between those that are never trained on.

    Each take has `strikes` of each obstacle in a random order, about `spacing` apart, and plain road
    between them. The simulator's obstacles have assumed amplitudes: no measured ones were found.
    """
    states = [(*state, False) for state in product(speeds, loads)]
    states += [(*state, True) for state in product(check_speeds, check_loads)]
    kinds = list(obstacles) * strikes
    for surface in surfaces:
        rig.mount(surface)
        rig.random.shuffle(states)
        for speed, load, check in states:
            rig.reach(load=load, pressure=pressure, speed=speed)
            rig.random.shuffle(kinds)
            timed_strikes = [
                ((index + rig.random.uniform(0.8, 1.2)) * spacing, kind) for index, kind in enumerate(kinds)
            ]
            rig.record((len(kinds) + 1) * spacing, check=check, obstacles=timed_strikes)
