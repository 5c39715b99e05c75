import re
from math import inf, radians

import pytest

from acquisition.errors import RefusedError
from rig import settings
from tests.rig.instrument_fixtures import make_custom_rig_text


def test_built_in_and_custom_signals_have_one_form():
    rig = settings.parse_settings(make_custom_rig_text())
    assert (
        " ".join(rig.signals) == "load pressure speed temperature travel camber ambient spindle_force tread"
    )
    assert list(rig.axes) == ["load", "pressure", "speed", "camber"]
    camber, ambient, tread = (rig.signals[name] for name in ("camber", "ambient", "tread"))
    assert (camber.min.value, camber.ramp, camber.tolerance) == pytest.approx(
        [radians(x) for x in (-6, 1, 0.1)]
    )
    assert (ambient.signal.unit, ambient.min.value) == ("degC", -inf)
    assert ambient.max == (pytest.approx(318.15), "signals.ambient.max")
    assert (tread.is_manual, tread.has_limit) == (True, False)
    assert rig.axes["load"].max == (pytest.approx(9806.65), "tire.max_load")
    assert rig.get_conversions(rig.links["drum"])["ambient"].to_si(212) == pytest.approx(373.15)


def test_the_exponent_of_a_plain_limit_is_not_taken_for_its_unit():
    with pytest.raises(RefusedError, match="unit is missing"):
        settings.parse_settings(f'{settings.read_template()}[signals.ratio]\nlink = "hand"\nmax = 1e-05')


def test_the_ramp_and_tolerance_of_a_temperature_axis_have_no_offset():
    text = re.sub(r'(?<=\d) deg(?=["/])', " degC", make_custom_rig_text()).replace('"deg"', '"degF"')
    axis = settings.parse_settings(text).axes["camber"]
    assert (axis.rest, axis.ramp, axis.tolerance) == pytest.approx((273.15, 1, 0.1))


def test_a_speed_in_rpm_is_converted_with_the_drum_diameter():
    text = settings.read_template().replace('speed = "km/h"', 'speed = "rpm"', 1)
    with pytest.raises(RefusedError, match=r"needs machine\.drum_diameter"):
        settings.parse_settings(text)
    rig = settings.parse_settings(f'[machine]\ndrum_diameter = "2 m"\n{text}')
    assert rig.get_conversions(rig.links["drum"])["speed"].to_si(60) == pytest.approx(6.28319)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[signals.tread]", "[signals.load]", "signals.load: The signal name 'load' is a built-in"),
        ("[signals.tread]", "[signals.life]", "built-in flag"),
        ("[signals.tread]", "[signals.camber]", "same name as the axis machine.camber"),
        ('link = "hand"\nunit', "unit", "signals.tread: it has no source"),
        ('unit = "mm"', "", "signals.tread: unit is missing"),
        ('rest = "0 deg"', 'rest = "7 deg"', "rest (7 deg) must be from min (-6 deg) to max (6 deg)"),
        ('rest = "0 deg"', 'rset = "0 deg"', "machine.camber.rset is not a setting. Did you mean 'rest'?"),
        ('min = "-6 deg"', 'min = "-6 mm"', "machine.camber: min is -6"),
        ('min = "-6 deg"', "min = -6", "no unit"),
        ('min = "-6 deg"', 'min = "6 deg"', "must be below max"),
        ('"1 deg/s"', '"1 deg"', "not a rate of change"),
        ('camber = "deg"', 'camber = "kPa"', "scpi.drum.units.camber: 'kPa' is not a unit of camber"),
        ('camber = "deg", ', "", "scpi.drum.units.camber is missing"),
        ('set_camber = "SOUR:CAMB {}"', "", "scpi.drum.write.set_camber is missing"),
        ('ambient = "MEAS', 'ambiant = "MEAS', "read.ambiant is not a setting. Did you mean 'ambient'?"),
        ('"10 mV/N"', '"10 mV/bar"', "signals.spindle_force.measured_by: channel 'force_x'"),
        ("[machine.load]", '[machine]\ndrum_diamter = "2 m"\n[machine.load]', "Did you mean 'drum_diameter'"),
    ],
)
def test_an_invalid_declaration_is_refused_with_its_key(old, new, message):
    text = make_custom_rig_text()
    assert old in text
    with pytest.raises(RefusedError, match=re.escape(message)):
        settings.parse_settings(text.replace(old, new, 1))
