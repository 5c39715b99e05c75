from protocols._fmvss139 import LoadRange, conclude_test, condition_tire, get_test_pressure, run_stage
from rig import Rig, protocol
from rig import units as u


@protocol
def fmvss139_low_pressure(
    rig: Rig,
    rating=615 * u.kgf,
    extra_load=False,
    snow=False,
    load_range: LoadRange = "passenger",
    section_width: u.Quantity | None = None,
) -> None:
    """FMVSS 139 low inflation pressure: 90 minutes at full load, on the tire that passed endurance.

    Set `rating` to the maximum load on the sidewall, and for a light-truck tire its `load_range` and nominal
    `section_width`. The speed is 120 km/h, or 110 km/h for a snow tire.
    """
    pressure = get_test_pressure("low pressure", extra_load, load_range, section_width)
    condition_tire(rig, "low pressure", pressure, soak=2 * u.hour)
    run_stage(rig, rating, (110 if snow else 120) * u.kph, 90 * u.min)
    conclude_test(rig, pressure)
