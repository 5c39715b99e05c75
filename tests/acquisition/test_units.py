import math

import pint
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acquisition.errors import RefusedError
from acquisition.units import (
    convert_quantity,
    convert_ramp,
    format_unit,
    get_registry,
    get_si_factor,
    parse_unit,
    to_si,
)


@pytest.mark.parametrize(
    ("text", "kind", "si"),
    [
        ("36kph", "speed", 10),
        ("36 KM/H", "speed", 10),
        ("2,2 bar", "pressure", 220e3),
        ("1 PSI", "pressure", 6894.757),
        ("100 kg", "load", 980.665),
        ("100 Kgf", "load", 980.665),
        ("5 daN", "load", 50),
        ("25.6kHz", "rate", 25600),
        ("10 kS/s", "rate", 10000),
        ("1.5 h", "duration", 5400),
        ("38 °C", "temperature", 311.15),
        ("2 g", "acceleration", 19.6133),
        ("2 m/s²", "acceleration", 2),
        ("150 µm/m", "strain", 150e-6),
        ("150 µε", "strain", 150e-6),
        ("32 psig", "pressure", 220632.2),
        ("2,2 bar (g)", "pressure", 220e3),
        ("2 kg/cm²", "pressure", 196133),
        ("2'500 N", "load", 2500),
        ("2 500 N", "load", 2500),
        ("600rpm", "rate", 10),
        ("600 1/min", "rate", 10),
        ("600/min", "rate", 10),
        ("600 min⁻¹", "rate", 10),
        ("360 deg/s", "rate", 1),
        ("104 F", "temperature", 313.15),
        ("40 ºC", "temperature", 313.15),
        ("2 HRS", "duration", 7200),
        ("-90°", "angle", -math.pi / 2),
        ("0,62 MV", "voltage", 0.00062),
    ],
)
def test_laboratory_spellings_convert_to_si(text, kind, si):
    assert to_si(text, kind) == pytest.approx(si)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (300, "no unit"),
        ("300", "not a number with a unit"),
        ("300 kPa", "not a load"),
        ("300 bananas", "not a known unit"),
        ("1,500 N", 'decimals or thousands. Write "1.5 N" or "1500 N"'),
        ("10³ N", "not a"),
        ("32 psia", "absolute pressure"),
        ([1, 2] * get_registry().N, "one number"),
        ("1 N**9**9**9", "not a known unit"),
        (math.nan * get_registry().N, "not a finite number"),
    ],
)
def test_invalid_load_is_refused_with_the_cause(value, cause):
    with pytest.raises(RefusedError, match=cause):
        to_si(value, "load")


def test_a_column_in_kilograms_is_a_weight():
    assert get_si_factor("kg", "load") == pytest.approx(9.80665)


@given(st.text("0123456789 .,e-*/^()°%²kgNfPa", max_size=12))
def test_any_text_gives_a_number_or_a_refusal(text):
    try:
        assert math.isfinite(to_si(f"1{text}", "load"))
    except RefusedError as error:
        assert str(error).startswith("load")


@pytest.mark.parametrize(
    ("value", "target_unit", "expected"),
    [
        ("10 Hz", "rpm", 600),
        ("600 U/min", "rad/s", 20 * math.pi),
        ("0.1 rad", "deg", 5.729578),
        ("2 kNm", "N m", 2000),
        ("350 Ohm", "ohm", 350),
        ("1 kg*m", "Nm", 9.80665),
        ("980.665 N", "kg", 100),
        ("50 %", "m/m", 0.5),
        ("3 l/min", "m3/h", 0.18),
        ("5 degC", "delta_degF", 9),
        (pint.Quantity(2, "kN"), "N", 2000),
        (pint.Quantity(40, "degC"), "K", 313.15),
    ],
)
def test_any_dimension_and_registry_is_converted(value, target_unit, expected):
    assert convert_quantity(value, target_unit) == pytest.approx(expected)


def test_unit_defined_only_in_another_registry_is_converted():
    other = pint.UnitRegistry()
    other.define("sack = 50 * kgf")
    assert convert_quantity(2 * other.sack, "kgf") == pytest.approx(100)


@pytest.mark.parametrize(("text", "target_unit"), [("5 %", "deg"), ("2 deg", "um/m"), ("600 rpm", "km/h")])
def test_angle_is_not_converted_to_another_dimension(text, target_unit):
    with pytest.raises(RefusedError, match="which is not"):
        convert_quantity(text, target_unit)


def test_temperature_difference_has_no_offset():
    assert convert_quantity("9 °F", "degC", difference=True) == pytest.approx(5)
    assert convert_quantity("2 degC", "K", difference=True) == pytest.approx(2)


@pytest.mark.parametrize(
    ("text", "target_unit", "expected"),
    [
        ("50 KG/S", "N", 490.3325),
        ("3.6 km/h/s", "m/s", 1),
        ("2 m/s²", "m/s", 2),
        ("6 °C/min", "degC", 0.1),
        ("60 °/min", "deg", 1),
        ("60 rpm/s", "Hz", 1),
    ],
)
def test_ramp_is_converted_to_units_per_second(text, target_unit, expected):
    assert convert_ramp(text, target_unit) == pytest.approx(expected)


@pytest.mark.parametrize("value", ["50 kgf", "5 kPa/s", "40 degC", 50])
def test_value_that_is_not_a_load_ramp_is_refused(value):
    with pytest.raises(RefusedError, match="not a rate of change"):
        convert_ramp(value, "N")


@pytest.mark.parametrize(
    "name", ["kgf", "kph", "degC", "delta_degC", "gravity", "gram", "percent", "rpm", "m/s**2", "1/min", "um"]
)
def test_formatted_unit_parses_to_the_same_unit(name):
    assert parse_unit(format_unit(get_registry().Unit(name))) == get_registry().Unit(name)
