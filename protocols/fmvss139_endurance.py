from protocols._fmvss139 import LoadRange, conclude_test, condition_tire, get_test_pressure, run_stage
from rig import Rig, protocol
from rig import units as u


@protocol
def fmvss139_endurance(
    rig: Rig,
    rating=615 * u.kgf,
    extra_load=False,
    speed: u.Quantity | None = None,
    snow=False,
    load_range: LoadRange = "passenger",
    section_width: u.Quantity | None = None,
) -> None:
    """FMVSS 139 endurance: 34 hours at 85%, 90% and 100% of the tire's maximum load rating.

    Set `rating` to the maximum load on the sidewall, and for a light-truck tire its `load_range` and nominal
    `section_width`. By default `speed` is the method's minimum: 120 km/h, or 110 km/h for a snow tire.
    """
    min_speed = (110 if snow else 120) * u.kph
    speed = min_speed if speed is None else speed
    if speed < min_speed:
        raise ValueError(f"speed is {speed:g~}, but the method requires at least {min_speed.m} km/h.")
    pressure = get_test_pressure("endurance", extra_load, load_range, section_width)
    condition_tire(rig, "endurance", pressure, soak=3 * u.hour)
    for fraction, hours in [(0.85, 4), (0.90, 6), (1.00, 24)]:
        run_stage(rig, fraction * rating, speed, hours * u.hour)
    conclude_test(rig, pressure)
