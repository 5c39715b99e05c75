"""Mixed duty, for `train fatigue` and `train maneuver`."""

from itertools import product

from rig import Rig, protocol
from rig import units as u


@protocol
def mixed_duty(
    rig: Rig,
    surfaces=("dry", "wet", "rough"),
    speeds=[30, 60, 90] * u.kph,
    loads=[200, 300, 400] * u.kgf,
    pressure=200 * u.kPa,
    dwell=20 * u.s,
    repeats=10,
    labeled=1,
) -> None:
    """Ride each surface at each speed under random loads, with a label on only a few of the takes.

    Each pair of a surface and a speed has `repeats` takes, of which `labeled` carry the surface and the
    tags speed_class and load_class. Speeds and loads deviate up to 10% from those of their class.
    """
    for surface in surfaces:
        rig.mount(surface)
        takes = list(product(speeds, range(repeats)))
        rig.random.shuffle(takes)
        for speed, repeat in takes:
            load = rig.random.choice(loads)
            rig.reach(
                load=load * rig.random.uniform(0.9, 1.1),
                pressure=pressure,
                speed=speed * rig.random.uniform(0.9, 1.1),
            )
            if repeat < labeled:
                classes = {"speed_class": f"{speed.m_as(u.kph):g} km/h", "load_class": f"{load:g~C}"}
                rig.record(dwell, tags=classes)
            else:
                rig.record(dwell, label="")
