"""The slope of load over deflection. It needs a machine that reports its carriage's travel."""

from statistics import linear_regression, stdev

from rig import Rig, protocol
from rig import units as u


@protocol
def vertical_stiffness(
    rig: Rig,
    loads=[100, 200, 300, 400, 500] * u.kgf,
    pressures=[180, 220] * u.kPa,
    speed=10 * u.kph,
    dwell=5 * u.s,
) -> None:
    """Step the load up and down again at each pressure, and fit the tire's vertical stiffness."""
    for pressure in pressures:
        travels_mm, loads_n = [], []
        for load in [*loads, *loads[-2::-1]]:  # both directions, to average out hysteresis
            rig.reach(load=load, pressure=pressure, speed=speed)
            rig.hold(dwell)
            if (reading := rig.read()).travel is None:
                raise ValueError("this rig does not measure travel, so it cannot measure stiffness.")
            travels_mm.append(reading.travel.m_as("mm"))
            loads_n.append(reading.load.m_as("N"))
            rig.note(f"{reading.load:.1f~} deflects the tire by {reading.travel:.2f~}")
        slope, unit = linear_regression(travels_mm, loads_n).slope, u.N / u.mm
        residuals_n = [load - slope * travel for load, travel in zip(loads_n, travels_mm, strict=True)]
        standard_error = stdev(residuals_n) / stdev(travels_mm) / (len(loads_n) - 2) ** 0.5
        rig.result(f"vertical stiffness at {pressure:g~}", slope * unit, uncertainty=standard_error * unit)
