import tomllib

import pytest

from acquisition.errors import RefusedError
from rig import settings
from rig.jobs.instruments import calibrate
from tests.rig.daq_fixtures import make_chassis_settings, make_chassis_text
from tests.support import ROOT


@pytest.mark.parametrize(
    ("text", "expected", "unit"),
    [
        ("2 mV/V at 500 kgf", 4e-6, "kgf"),
        ("2.0mV/V @ 5kN", 4e-4, "kN"),
        ("-2 mV/V at 2e3 N", -1e-6, "N"),
        ("0.004 mV/V/kgf", 4e-6, "kgf"),
        ("0.004 (mV/V)/kgf", 4e-6, "kgf"),
        ("0.4 µV/V / N", 4e-7, "N"),
    ],
)
def test_a_bridges_sensitivity_is_read_as_certificates_write_it(text, expected, unit):
    (cell,) = make_chassis_settings(["load_cell"], {"load_cell": {"sensitivity": text}}).daq.inputs
    assert (cell.volts_per_unit, cell.zero_v, cell.range_v) == pytest.approx((expected, 5e-5, 0.025))
    assert cell.unit == unit


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("load_cell", {"sensitivity": "0.5 mV/N"}, "not a bridge's sensitivity"),
        ("load_cell", {"sensitivity": "2 mV/V"}, "not a bridge's sensitivity"),
        ("load_cell", {"sensitivity": "2 mV/V at 0 kgf"}, "not a rated capacity"),
        ("load_cell", {"zero": "0 V"}, "a ratio such as"),
        ("load_cell", {"excitation": "2 mA"}, "excitation"),
        ("load_cell", {"coupling": "ac"}, "coupling is not a setting of type = 'bridge'"),
        ("regulator", {"sensitivity": "2 mV/V at 5 bar"}, 'needs type = "bridge"'),
        ("regulator", {"sensitivity": "2 mV/V/bar"}, 'needs type = "bridge"'),
        ("regulator", {"coupling": "AC"}, "removes the static value"),
        ("regulator", {"excitation": "2 mA"}, "excitation is not a setting of type = 'voltage'"),
        ("regulator", {"input": "cdaq1mod5/AI0"}, "two channels have the input"),
        ("radial", {"zero": "1.65 V"}, "AC coupling removes the bias"),
        ("radial", {"type": "ipe"}, "iepe"),
        ("radial", {"input": "ctr0"}, "needs an analog input"),
        ("tread", {"thermocouple": None}, "thermocouple is missing"),
        ("tread", {"role": "load"}, "has temperature or other"),
        ("drum", {"pulses_per_revolution": None}, "pulses_per_revolution is missing"),
        ("drum", {"input": "ai0"}, "needs a counter"),
    ],
)
def test_a_channel_that_would_measure_wrongly_is_refused(name, changes, message):
    with pytest.raises(RefusedError, match=message):
        make_chassis_settings([name, "amplified"], {name: changes})


def test_an_encoder_needs_an_analog_input_and_the_drums_diameter():
    with pytest.raises(RefusedError, match="analog inputs' clock"):
        make_chassis_settings(["drum"])
    with pytest.raises(RefusedError, match=r"needs machine\.drum_diameter"):
        settings.parse_settings(make_chassis_text().replace('drum_diameter = "2 m"', ""))


@pytest.mark.parametrize(
    ("server", "expected"),
    [("[::1]:5000", "[::1]:5000"), ("[::1]", "[::1]:31763"), ("localhost", "localhost:31763"), ("", "")],
)
def test_a_servers_port_defaults_to_nis(server, expected):
    assert make_chassis_settings(server=server).daq.server == expected


def test_a_bridge_is_calibrated_in_millivolts_per_volt_and_a_thermocouple_is_not(tmp_path):
    rig_file, points = tmp_path / "rig.toml", tmp_path / "points.csv"
    rig_file.write_text(make_chassis_text(), encoding="utf-8")
    points.write_text("reference [kgf],output [mV/V]\n0,0.051\n250,0.556\n500,1.061\n", encoding="utf-8")
    calibrate(rig_file, "load_cell", points=points, apply=True)
    cell = settings.load_settings(rig_file).daq.find_channel("load_cell")
    assert (*cell.sensitivity, cell.zero_v) == (pytest.approx(2.02e-6), "kgf", pytest.approx(5.1e-5))
    with pytest.raises(RefusedError, match="no sensitivity"):
        calibrate(rig_file, "tread", points=points)


def test_the_manuals_chassis_loads():
    example = (ROOT / "docs" / "daq.md").read_text(encoding="utf-8").split("```")[1].removeprefix("toml")
    tables = tomllib.loads(make_chassis_text()) | tomllib.loads(example)
    assert len({item.measurement for item in settings.Settings.model_validate(tables).daq.inputs}) == 5
