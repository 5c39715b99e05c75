"""The steps that the three drum tests of FMVSS 139 share (49 CFR 571.139, S6.2 to S6.4)."""

from typing import Any, Literal

from rig import Rig
from rig import units as u

LoadRange = Literal["passenger", "C", "D", "E"]

AMBIENT_RANGE = (u.Quantity(32, "degC"), u.Quantity(38, "degC"))
_PRESSURES_KPA = {  # high speed, endurance, low pressure: S6.2.1.1.1, S6.3.1.1.1 and S6.4.1.1.1
    "standard load": (220, 180, 140),
    "extra load": (260, 220, 160),
    "C": (320, 260, 200),
    "D": (410, 340, 260),
    "E": (500, 410, 320),
    "wide C": (230, 190, 150),  # Wide is a nominal cross section above 295 mm.
    "wide D": (320, 260, 200),
    "wide E": (410, 340, 260),
}
_TESTS = ("high speed", "endurance", "low pressure")


def get_test_pressure(test: str, extra_load: bool, load_range: LoadRange, section_width: Any) -> Any:
    if load_range == "passenger":
        if section_width is not None:
            raise ValueError("section_width is for light-truck tires. Give load_range too, or leave it out.")
        row = "extra load" if extra_load else "standard load"
    elif extra_load:
        raise ValueError(f"extra_load is for passenger tires, but load_range is {load_range}.")
    elif section_width is None:
        raise ValueError(f"load_range {load_range} needs section_width, such as 245 mm for an LT245/75R16.")
    else:
        row = f"wide {load_range}" if round(section_width.m_as("mm"), 3) > 295 else load_range
    return _PRESSURES_KPA[row][_TESTS.index(test)] * u.kPa


def condition_tire(rig: Rig, test: str, pressure: Any, soak: Any) -> None:
    """Check the drum, inflate, soak at the ambient temperature, readjust and begin the test."""
    if rig.drum_diameter is not None and round(abs(rig.drum_diameter.m_as("m") / 1.7 - 1), 6) > 0.01:
        raise ValueError(
            f"machine.drum_diameter is {rig.drum_diameter:.4g~}, but the method requires 1.70 m ± 1%."
        )
    rig.note(describe_checks(rig))
    rig.snapshots(10 * u.s, every=10 * u.min)
    rig.tolerance(load=(0 * u.kgf, 12 * u.kgf), speed=(0 * u.kph, 2 * u.kph))  # The method gives minimums.
    readjust_pressure(rig, pressure)
    if not has_ambient_sensor(rig) or rig.is_dry_run:
        rig.hold(soak)
    elif rig.wait_until(lambda reading: not is_in_ambient_range(reading.ambient), soak, required=False):
        raise ValueError(
            f"the ambient temperature is {rig.read().ambient.to('degC'):.1f~} during the soak, but the "
            "method requires 32 to 38 °C. The test has not begun."
        )
    readjust_pressure(rig, pressure)
    rig.begin_test(f"FMVSS 139 {test}")


def has_ambient_sensor(rig: Rig) -> bool:
    """A value that the operator entered once says nothing about the hours that follow."""
    return "ambient" in rig.measured_signals


def is_in_ambient_range(ambient: Any) -> bool:
    return bool(AMBIENT_RANGE[0] <= ambient <= AMBIENT_RANGE[1])


def describe_checks(rig: Rig) -> str:
    drum = "not checked" if rig.drum_diameter is None else "checked in the rig file"
    ambient = "monitored" if has_ambient_sensor(rig) else "not checked"
    return f"The drum's diameter (1.70 m) was {drum}. The ambient temperature (32 to 38 °C) was {ambient}."


def run_stage(rig: Rig, load: Any, speed: Any, duration: Any) -> None:
    rig.reach(load=load, speed=speed)
    rig.hold(duration, within={"ambient": AMBIENT_RANGE} if has_ambient_sensor(rig) else None)


def readjust_pressure(rig: Rig, pressure: Any) -> None:
    """Set the specified `pressure` and cap it, since the method allows no correction."""
    rig.reach(pressure=pressure)
    rig.cap()


def conclude_test(rig: Rig, specified_pressure: Any) -> None:
    """Cool the tire, read its pressure, and have it inspected. Only the operator can pass it."""
    rig.rest()
    rig.hold(20 * u.min)
    reading, min_pressure, checks = rig.read(), 0.95 * specified_pressure, describe_checks(rig)
    question = "Inspect the tire for separation, chunking, open splices, cracks and broken cords."
    rig.result("specified pressure", specified_pressure)
    if "pressure" in reading.typed:
        question += f" Measure its pressure, which must be at least {min_pressure:.1f~}."
    else:
        rig.result("pressure after cooling", reading.pressure)
        if reading.pressure < min_pressure:
            reason = f"Its pressure is below 95% of the specified {specified_pressure:g~}."
            rig.verdict("tire failed", f"{reason} {checks}")
            return
    rig.verdict("awaiting inspection", f"The tire ran its full time. {checks}")
    verdicts = ["passed", "tire failed", "awaiting inspection"]
    answer = rig.ask(f"{question} What is the verdict?", verdicts, unattended="awaiting inspection")
    if answer != "awaiting inspection":
        rig.verdict(answer, f"By the operator's inspection. {checks}")
