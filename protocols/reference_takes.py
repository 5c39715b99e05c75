"""Two takes at known loads, for `tirerig adapt`."""

from rig import Rig, protocol
from rig import units as u


@protocol
def reference_takes(
    rig: Rig,
    loads=[190, 380] * u.kgf,
    pressure=200 * u.kPa,
    speed=50 * u.kph,
    warm_up=60 * u.s,
    dwell=15 * u.s,
) -> None:
    """Warm the tire at the middle load, then record each load, to adapt a force model to this tire.

    Choose loads, a pressure and a speed within the model's range.
    """
    rig.reach(load=(min(loads) + max(loads)) / 2, pressure=pressure, speed=speed)
    rig.hold(warm_up)
    for load in loads:
        rig.reach(load=load)
        rig.record(dwell)
