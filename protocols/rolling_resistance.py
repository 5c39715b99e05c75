"""Rolling resistance by the force method of ISO 28580, for passenger tires (class C1).

The standard's text was not available: the manual's measurements.md lists what is unchecked.
"""

from math import hypot, isfinite, sqrt
from statistics import fmean, stdev
from typing import Any, NamedTuple

from rig import Rig, protocol
from rig import units as u

WARM_UP = 30 * u.min
READING_COUNT = 10
RADIUS_UNCERTAINTY = 3 * u.mm  # assumed, for a loaded radius that comes from the tire's nominal diameter
TEMPERATURE_COEFFICIENT_PER_K = 0.008
REFERENCE_DRUM_RADIUS_M = 1.0


class Measurement(NamedTuple):
    loss_n: float  # Ft (1 + rL / R)
    loss_uncertainty_n: float
    load_n: float
    loaded_radius_m: float


@protocol
def rolling_resistance(
    rig: Rig,
    rating=615 * u.kgf,
    extra_load=False,
    soak=3 * u.hour,
    skim_load=100 * u.N,
    ambient: u.Quantity | None = None,
    loaded_radius: u.Quantity | None = None,
) -> None:
    """Rolling resistance by ISO 28580's force method: 30 min at 80 km/h and 80% load, then a skim reading.

    Set `rating` to the maximum load on the sidewall. Give `ambient` only if the rig has no such signal, and
    `loaded_radius` (from the axle to the drum, under load) if it does not measure travel.
    """
    check_inputs(rig, skim_load, ambient, loaded_radius)
    pressure, load = (250 if extra_load else 210) * u.kPa, 0.8 * rating
    rig.snapshots(10 * u.s, every=10 * u.min)
    rig.reach(pressure=pressure)
    rig.hold(soak)
    read_ambient_c(rig, ambient)
    rig.reach(pressure=pressure)
    rig.cap()

    rig.section("Warm-up")
    rig.reach(load=load, speed=80 * u.kph)
    start = rig.read().time
    rig.hold(WARM_UP)
    if abs(rig.read().time - start - WARM_UP) > 5 * u.s:
        raise ValueError("the warm-up was paused or skipped, so the tire is not at its steady temperature.")

    rig.section("Measurement")
    loaded, ambient_c = measure_loss(rig, loaded_radius), read_ambient_c(rig, ambient)
    rig.result("pressure when warm", rig.read().pressure)
    rig.section("Skim reading")
    rig.reach(load=skim_load)
    skim = measure_loss(rig, None if loaded_radius is None else rig.tire_diameter / 2)
    report_results(rig, loaded, skim, ambient_c)


def check_inputs(rig: Rig, skim_load: Any, ambient: Any, loaded_radius: Any) -> None:
    if "spindle_force" not in rig.measured_signals:
        raise ValueError(
            "the rig file needs a measured signal spindle_force. "
            "`tirerig init DIR --rolling-resistance` writes a rig file that has one."
        )
    reading = rig.read()
    if hasattr(reading, "ambient") == (ambient is not None):
        raise ValueError(
            "give the parameter ambient, such as 24 degC, if and only if no signal has that name."
        )
    if reading.travel is None and loaded_radius is None:
        raise ValueError("this rig does not measure travel. Give loaded_radius, such as 325 mm.")
    if loaded_radius is not None and not 0.3 < (loaded_radius / rig.tire_diameter).m_as("") <= 0.5:
        raise ValueError(f"loaded_radius ({loaded_radius:g~}) must be 30% to 50% of tire.diameter.")
    if skim_load > 200 * u.N:
        raise ValueError(f"skim_load is {skim_load:g~}, but must be at most 200 N.")


def get_drum_radius(rig: Rig) -> Any:
    if rig.drum_diameter is None:
        raise ValueError("the rig file needs machine.drum_diameter.")
    return rig.drum_diameter / 2


def read_ambient_c(rig: Rig, stated: Any) -> float:
    ambient_c = (rig.read().ambient if stated is None else stated).m_as("degC")
    if not 20 <= round(ambient_c, 6) <= 30:
        raise ValueError(f"the ambient temperature is {ambient_c:.1f} °C, but must be from 20 to 30 °C.")
    return float(ambient_c)


def measure_loss(rig: Rig, loaded_radius: Any) -> Measurement:
    readings: list[Any] = []
    for _ in range(READING_COUNT):
        rig.hold(2 * u.s)  # longer than a reading's averaging window, so that no two overlap
        readings.append(rig.read())
    if loaded_radius is None:
        loaded_radius = rig.tire_diameter / 2 - fmean(item.travel.m_as("m") for item in readings) * u.m
    factor = 1 + (loaded_radius / get_drum_radius(rig)).m_as("")
    losses_n = [item.spindle_force.m_as("N") * factor for item in readings]
    if not isfinite(sum(losses_n)):
        raise ValueError("spindle_force or travel gave no value during the measurement.")
    loss_n, load_n = fmean(losses_n), fmean(item.load.m_as("N") for item in readings)
    radius_effect = RADIUS_UNCERTAINTY / (get_drum_radius(rig) + loaded_radius)
    uncertainty_n = hypot(stdev(losses_n) / sqrt(READING_COUNT), loss_n * radius_effect.m_as(""))
    return Measurement(loss_n, uncertainty_n, load_n, loaded_radius.m_as("m"))


def report_results(rig: Rig, loaded: Measurement, skim: Measurement, ambient_c: float) -> None:
    sign = 1 if loaded.loss_n >= skim.loss_n else -1  # The sensor may count either direction as positive.
    force_n = sign * (loaded.loss_n - skim.loss_n)
    uncertainty_n = hypot(loaded.loss_uncertainty_n, skim.loss_uncertainty_n)
    if force_n < 0.002 * loaded.load_n and not rig.is_dry_run:
        raise ValueError(f"the load changes the loss by only {force_n:.2g} N. Check spindle_force.")
    tire_m, drum_m = rig.tire_diameter.m_as("m") / 2, get_drum_radius(rig).m_as("m")
    correction = 1 + TEMPERATURE_COEFFICIENT_PER_K * (ambient_c - 25)
    correction *= sqrt((1 + tire_m / REFERENCE_DRUM_RADIUS_M) / (1 + tire_m / drum_m))

    rig.result("ambient temperature", u.Quantity(ambient_c, "degC"))
    rig.result("loaded radius", 1000 * loaded.loaded_radius_m * u.mm)
    rig.result("parasitic loss", sign * skim.loss_n * u.N, uncertainty=skim.loss_uncertainty_n * u.N)
    rig.result("rolling resistance force, uncorrected", force_n * u.N, uncertainty=uncertainty_n * u.N)
    # The skim reading includes the tire's own loss at that load, which the standard's formula ignores.
    for name, load_n in [
        ("by ISO 28580", loaded.load_n),
        ("net of the skim load", loaded.load_n - skim.load_n),
    ]:
        scale = correction / (load_n / 1000) * u.N / u.kN
        rig.result(
            f"rolling resistance coefficient {name}", force_n * scale, uncertainty=uncertainty_n * scale
        )
