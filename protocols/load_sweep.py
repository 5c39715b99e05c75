from rig import Rig, protocol
from rig import units as u


@protocol
def load_sweep(
    rig: Rig, loads=[150, 210, 270, 330, 420] * u.kgf, pressure=200 * u.kPa, speed=50 * u.kph, dwell=10 * u.s
) -> None:
    """Record a few loads at one pressure and speed."""
    for load in loads:
        rig.reach(load=load, pressure=pressure, speed=speed)
        rig.record(dwell)
