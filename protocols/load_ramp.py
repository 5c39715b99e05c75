"""A moving load, for `train force`: the load cell gives every revolution its own label."""

from rig import Rig, protocol
from rig import units as u


@protocol
def load_ramp(
    rig: Rig,
    low=140 * u.kgf,
    high=430 * u.kgf,
    pressures=[200] * u.kPa,
    speeds=[50] * u.kph,
    dwell=30 * u.s,
    repeats=3,
) -> None:
    """Ramp the load up and down again, `repeats` takes of `dwell` at each pressure and speed."""
    for pressure in pressures:
        for speed in speeds:
            rig.reach(load=low, pressure=pressure, speed=speed)
            for _ in range(repeats):
                rig.follow({"time": [0 * dwell, dwell / 2, dwell], "load": [low, high, low]})
