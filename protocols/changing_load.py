"""A moving load, to try a force model live with `run --model`."""

from rig import Rig, protocol
from rig import units as u


@protocol
def changing_load(
    rig: Rig, low=170 * u.kgf, high=400 * u.kgf, pressure=200 * u.kPa, speed=50 * u.kph
) -> None:
    """Ramp the load up and down, then step it, in one check take that is never trained on."""
    times = [0, 8, 16, 20, 21, 25, 26, 30] * u.s
    fractions = [0, 1, 0.2, 0.2, 0.4, 0.4, 0.6, 0.6]
    rig.reach(load=low, pressure=pressure, speed=speed)
    rig.follow({"time": times, "load": [low + fraction * (high - low) for fraction in fractions]}, check=True)
