import pytest
from hypothesis import given
from hypothesis import strategies as st

from acquisition import units
from acquisition.errors import RefusedError
from acquisition.signals import BUILT_IN_SIGNALS, TEMPERATURE, Signal, check_signal

CONVERSIONS = [
    ("deg", 180, "rad", 3.14159265),
    ("°F", 212, "K", 373.15),
    ("C", 20, "K", 293.15),
    ("Nm", 3, "N*m", 3),
    ("g", 2, "m/s**2", 19.6133),
    ("psig", 1, "Pa", 6894.757),
    ("%", 50, "", 0.5),
    ("dB", 80, "dB", 80),
    ("Shore A", 65, "Shore A", 65),
]


@pytest.mark.parametrize(("unit", "value", "si_unit", "si_value"), CONVERSIONS)
def test_a_value_converts_to_si(unit, value, si_unit, si_value):
    signal = Signal("x", unit)
    assert (signal.si_unit, signal.to_si(value)) == (si_unit, pytest.approx(si_value))


@given(st.sampled_from([conversion[0] for conversion in CONVERSIONS]), st.floats(-1e6, 1e6))
def test_a_value_returns_from_si(unit, value):
    signal = Signal("x", unit)
    assert signal.from_si(signal.to_si(value)) == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize("signal", BUILT_IN_SIGNALS.values())
def test_the_built_in_conversions_agree_with_pint(signal):
    assert signal.to_si(7.0) == pytest.approx(units.convert_quantity(f"7 {signal.unit}", signal.si_unit))


@pytest.mark.parametrize("signal", [TEMPERATURE, Signal("oil", "degF")])
def test_a_temperature_difference_has_no_offset(signal):
    assert signal.parse_value("2 degC") == pytest.approx(275.15)
    assert signal.parse_value("2 degC", is_difference=True) == pytest.approx(2)


@pytest.mark.parametrize("value", ["2 mm", "2", 2.0, "5 %"])
def test_a_value_of_another_dimension_is_refused(value):
    with pytest.raises(RefusedError, match="camber"):
        Signal("camber", "deg").parse_value(value)


def test_a_value_is_formatted_in_the_display_unit():
    assert Signal("camber", "deg").format_value(-0.0436332) == "-2.5 deg"
    assert TEMPERATURE.format_value(273.149) == "0 degC"


@pytest.mark.parametrize("name", ["load", "time", "class", "camber_set", "set_x", "Camber", "2nd", "a b", ""])
def test_a_colliding_or_malformed_name_is_refused(name):
    with pytest.raises(RefusedError, match="signal name"):
        check_signal(Signal(name, "deg"))


def test_an_unknown_unit_is_refused_for_a_declared_signal():
    check_signal(Signal("öl_2", "degC"))
    with pytest.raises(RefusedError, match="'oil': 'degCC' is not a known unit"):
        check_signal(Signal("oil", "degCC"))
