"""Road surfaces, for `train surface`. On the simulator, their amplitudes are assumed."""

from itertools import product

from rig import Rig, protocol
from rig import units as u


@protocol
def road_surfaces(
    rig: Rig,
    surfaces=("dry", "wet", "rough"),
    speeds=[30, 45, 60, 80] * u.kph,
    loads=[200, 300, 400] * u.kgf,
    check_speeds=[37, 52, 70] * u.kph,
    check_loads=[250, 350] * u.kgf,
    pressure=200 * u.kPa,
    dwell=20 * u.s,
) -> None:
    """Record each surface at each speed and load, with check takes between those that are never trained on.

    The simulator's surfaces have assumed amplitudes: no measured ones were found.
    """
    states = [(*state, False) for state in product(speeds, loads)]
    states += [(*state, True) for state in product(check_speeds, check_loads)]
    for surface in surfaces:
        rig.mount(surface)
        rig.random.shuffle(states)  # so that temperature is not confounded with speed or load
        for speed, load, check in states:
            rig.reach(load=load, pressure=pressure, speed=speed)
            rig.record(dwell, check=check)
