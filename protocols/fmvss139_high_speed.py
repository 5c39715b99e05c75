from protocols._fmvss139 import (
    LoadRange,
    conclude_test,
    condition_tire,
    get_test_pressure,
    readjust_pressure,
    run_stage,
)
from rig import Rig, protocol
from rig import units as u


@protocol
def fmvss139_high_speed(
    rig: Rig,
    rating=615 * u.kgf,
    extra_load=False,
    load_range: LoadRange = "passenger",
    section_width: u.Quantity | None = None,
) -> None:
    """FMVSS 139 high speed: a break-in, then 30 minutes each at 140, 150 and 160 km/h, at 85% load.

    Set `rating` to the maximum load on the sidewall, and for a light-truck tire its `load_range` and nominal
    `section_width`. A snow tire runs at the same speeds.
    """
    pressure = get_test_pressure("high speed", extra_load, load_range, section_width)
    condition_tire(rig, "high speed", pressure, soak=3 * u.hour)
    run_stage(rig, 0.85 * rating, 80 * u.kph, 2 * u.hour)
    rig.rest()
    if rig.read().temperature is None:
        rig.ask("Confirm when the tire has cooled to 38 °C.")
    else:
        rig.wait_until(lambda reading: reading.temperature <= u.Quantity(38, "degC"), timeout=6 * u.hour)
    readjust_pressure(rig, pressure)
    for speed in (140, 150, 160):
        run_stage(rig, 0.85 * rating, speed * u.kph, 30 * u.min)
    conclude_test(rig, pressure)
