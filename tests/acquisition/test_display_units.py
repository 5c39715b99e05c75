import pytest

from acquisition import display_units, units
from acquisition.errors import RefusedError
from acquisition.signals import LOAD, PRESSURE, SPEED, TEMPERATURE, Signal, convert_for_display


@pytest.mark.parametrize("unit", [unit for choices in display_units.CHOICES.values() for unit in choices])
def test_each_display_unit_converts_as_pint_does(unit):
    signal = Signal("value", unit)
    quantity = units.get_registry().Quantity(37.0, units.parse_unit(unit))
    assert signal.to_si(37.0) == pytest.approx(quantity.m_as(signal.si_unit), rel=1e-12)


def test_formatted_values_follow_the_setting_and_file_units_do_not(monkeypatch):
    monkeypatch.setenv("TIRERIG_UNITS", "LBF, bar; mph °F")
    values = {LOAD: 4000, PRESSURE: 215e3, SPEED: 80 / 3.6, TEMPERATURE: 373.15, Signal("room", "°C"): 298.15}
    formatted = [signal.format_value(value) for signal, value in values.items()]
    assert formatted == ["899.2 lbf", "2.15 bar", "49.7 mph", "212 degF", "77 degF"]
    assert (LOAD.header, LOAD.displayed.header) == ("load [kgf]", "load [lbf]")


@pytest.mark.parametrize(
    ("unit", "is_difference", "expected"),
    [
        ("N / mm", False, (57.1015, "lbf/in")),
        ("N/kN", False, (10, "N/kN")),
        ("°C", False, (50, "degF")),
        ("degC", True, (18, "degF")),
        ("kPa", False, (10, "kPa")),
        ("", False, (10, "")),
    ],
)
def test_results_are_converted_by_their_unit(monkeypatch, unit, is_difference, expected):
    monkeypatch.setenv("TIRERIG_UNITS", "lbf in degF")
    converted = convert_for_display(10.0, unit, is_difference=is_difference)
    assert converted == (pytest.approx(expected[0], rel=1e-5), expected[1])


def test_the_stored_setting_applies_until_the_variable_overrides_it(monkeypatch, tmp_path):
    monkeypatch.setattr(display_units, "get_setting_path", lambda: tmp_path / "config" / "units.txt")
    monkeypatch.delenv("TIRERIG_UNITS", raising=False)
    display_units.save_display_units("kn")
    for text in ("stone", "N lbf"):
        with pytest.raises(RefusedError, match=text.split()[-1]):
            display_units.save_display_units(text)
    assert LOAD.format_value(2942) == "2.942 kN"
    monkeypatch.setenv("TIRERIG_UNITS", "N")
    assert LOAD.format_value(2942) == "2942 N"
    display_units.save_display_units("")


def test_an_invalid_setting_cannot_make_formatting_fail(monkeypatch, caplog):
    monkeypatch.setenv("TIRERIG_UNITS", "furlong")
    assert PRESSURE.format_value(2e5) == "200 kPa"
    assert "TIRERIG_UNITS is ignored" in caplog.text
