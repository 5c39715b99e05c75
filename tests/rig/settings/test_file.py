import pickle
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acquisition.errors import RefusedError
from rig import settings
from rig.jobs.instruments import init
from tests.support import ROOT, run_tirerig


def test_quantities_become_si(edit_template):
    rig = edit_template(
        ('"100 kgf/s"', '"6 kN/min"'),
        ('"8 km/h/s"', '"2 m/s^2"'),
        ('"1.65 V"', '"1650,5 mV"'),
        ('"ai0"', '" ai0 "'),
    )
    assert rig.ramps.load_n_s == pytest.approx(100)
    assert rig.ramps.speed_m_s2 == 2
    radial = rig.daq.find_channel("Radial").analog_input
    assert (radial.zero_v, radial.volts_per_unit, radial.unit) == (pytest.approx(1.6505), 0.00062, "g")
    assert rig.daq.find_channel("strain_vertical").analog_input.unit == "µm/m"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_load =", "max_laod =", "limits.max_laod is not a setting. Did you mean 'max_load'?"),
        ("[limits]", "[Limit]", "Limit is not a setting. Did you mean 'limits'?"),
        ("retract =", "retrakt =", "scpi.drum.write.retrakt is not a setting. Did you mean 'retract'?"),
        (
            "address = 8",
            "adress = 8",
            "modbus.plc.read.life.adress is not a setting. Did you mean 'address'?",
        ),
        ('range = "5 V"', 'rnage = "5 V"', "daq.channels[1].rnage is not a setting. Did you mean 'range'?"),
        ('"regulated"', '"caped"', "machine.pressure.mode cannot be 'caped'. Did you mean 'capped'?"),
        (
            'link = "drum"',
            'link = "drun"',
            "machine.load.link: there is no link 'drun'. Did you mean 'drum'?",
        ),
        ('"1400 kgf"', "1400", "limits.max_load: the value is 1400, which has no unit"),
        ('"1400 kgf"', '"1400 kPa"', "which is not a load"),
        ('"1400 kgf"', "“1400 kgf”", "'max_load = “1400 kgf”'"),
        ("SOUR:LOAD {}", "SOUR:LOAD", "needs {} where its number goes"),
        ("LOAD:RETR", "LOAD:RETR\\nSOUR:SPE 100", "not one line of ASCII"),
        ('load = "N", ', "", "units.load is missing"),
        ('load = "N"', 'load = "bar"', "scpi.drum.units.load: 'bar' is not a unit of load"),
        ('load = "MEAS:LOAD?"', "", "scpi.drum.read.load is missing"),
        ('feed_watchdog = "SYST:WDOG:FEED"', "", "must be fed"),
        (
            "address = 102",
            "address = 101",
            "write.set_load and write.set_pressure overlap at holding address 101",
        ),
        ("address = 106, value = 0", "address = 106", "write.retract and write.release_load overlap"),
        ("address = 107 }", 'address = 107, table = "input" }', "must be holding or coil"),
        ("address = 110 }", "address = 106, bit = 7 }", "write.retract and write.feed_watchdog overlap"),
        ("address = 108 }", "address = 108, bit = 16 }", "uint16 has no bit 16"),
        ("scale = 0.1 }", "scale = 0 }", "modbus.plc.read.temperature: scale must not be 0"),
        ("scale = 0.1 }", "invert = true }", "read.temperature.invert is for flags"),
        ("port = 502", 'serial_port = "COM3"', "either host, for Modbus TCP, or serial_port"),
        ("port = 502", "baud_rate = 9600", "baud_rate is for a serial port"),
        ("port = 502", 'writes = "multipel"', "Did you mean 'multiple'?"),
        ("scale = 0.1 }", "scale = true }", "temperature.scale: it is true"),
        ("bit = 3 }", "bit = 3, value = 0 }", "read.emergency_stop.value is for commands"),
        ("bit = 3 }", "bit = 3, scale = -1, offset = 1 }", "a bit has no scale or offset"),
        ("address = 107 }", "address = 107, scale = 2 }", "write.brake takes no number"),
        ("address = 108 }", "address = 108, invert = true, value = 6 }", "write.shut_air.value is 6"),
        ("address = 110 }", "address = 110, value = 1 }", "write.feed_watchdog writes a varying number"),
        ("port = 502", 'port = "502"', "modbus.plc.port is the text '502'. Write a whole number"),
        (
            'sensitivity = "0.5 mV/N"\nzero = "0 V"\nrange = "10 V"',
            'type = "thermocouple"\nthermocouple = "Type K"',
            "cannot be 'type k'. Valid here: j, k, n",
        ),
        ("port = 502", "connections = 0", "modbus.plc.connections is 0"),
        ('"ai1"', '"ai0"', "two channels have the input 'ai0'"),
        ('"0.5 mV/N"', '"0.5 mV/g"', "an accelerometer's"),
        ('"0.5 mV/N"', '"2 mV/V"', "does not suit the role load"),
        ('"0.5 mV/N"', '"0 mV/N"', "cannot be zero"),
        ('"10 kHz"', '"501 kHz"', "outside 100 Hz to 500 kHz"),
        ('link = "drum"', 'link = "drum"\nmeasured_by = "loadcell"', "Did you mean 'load_cell'?"),
        ('link = "drum"', 'link = "drum"\nmeasured_by = "radial"', "is radial, not load"),
    ],
)
def test_an_invalid_value_is_refused_with_its_key(edit_template, old, new, message):
    with pytest.raises(RefusedError, match=re.escape(message)):
        edit_template((old, new))


def test_too_many_channels_are_refused():
    channel = '[[daq.channels]]\nname = "c{0}"\ninput = "ai{0}"\nsensitivity = "1 V/V"\n'
    assert (
        len(
            settings.parse_settings(
                settings.read_template() + "".join(map(channel.format, range(8, 32)))
            ).daq.channels
        )
        == 32
    )
    with pytest.raises(RefusedError, match="33 channels, and the limit is 32"):
        settings.parse_settings(settings.read_template() + "".join(map(channel.format, range(8, 33))))


@given(st.data())
def test_any_wrong_key_or_value_gives_settings_or_a_refusal(data):
    text = settings.read_template()
    match = data.draw(st.sampled_from(list(re.finditer(r'(?m)\w+(?= = )|(?<= = )("[^"]*"|[\d.]+)', text))))
    wrong = data.draw(
        st.sampled_from(["x", '""', "0", "-1", "nan", "true", "[]", "{}", '"1e999 V"', '"-3 s"'])
    )
    try:
        rig = settings.parse_settings(text[: match.start()] + wrong + text[match.end() :])
    except RefusedError as error:
        assert str(error).startswith("rig.toml")
    else:
        assert rig.limits.max_load_n > 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    text = (
        settings.read_template()
        .replace('link = "drum"', 'link = "Drum"')
        .replace('"regulated"', '"Regulated"')
    )
    (tmp_path / "rig.toml").write_text(text, encoding=encoding, newline="\r\n")
    assert (
        settings.load_settings(tmp_path / "rig.toml").model_dump()
        == settings.parse_settings(settings.read_template()).model_dump()
    )


def test_an_absent_or_huge_file_is_refused(tmp_path):
    with pytest.raises(RefusedError, match="tirerig init"):
        settings.load_settings(tmp_path / "rig.toml")
    (tmp_path / "rig.toml").write_bytes(b"#" * 1_000_001)
    with pytest.raises(RefusedError, match="over 1 MB"):
        settings.load_settings(tmp_path / "rig.toml")


def test_settings_reach_another_process_with_their_text():
    assert (
        pickle.loads(pickle.dumps(settings.parse_settings(settings.read_template()))).text
        == settings.read_template()
    )


def test_init_writes_a_rig_file_and_the_shipped_protocols(tmp_path):
    assert run_tirerig("init", tmp_path / "lab").returncode == 0
    assert settings.load_settings(tmp_path / "lab" / "rig.toml").daq.rate_hz == 10_000
    copy = tmp_path / "lab" / "protocols" / "load_sweep.py"
    assert copy.read_bytes() == (ROOT / "protocols" / "load_sweep.py").read_bytes()


def test_init_again_keeps_the_labs_edits(tmp_path):
    init(tmp_path)
    (tmp_path / "rig.toml").write_text("mine")
    (tmp_path / "protocols" / "load_sweep.py").unlink()
    assert init(tmp_path) == [tmp_path / "protocols" / "load_sweep.py"]
    assert (tmp_path / "rig.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("resource", "is_exclusive"),
    [
        ("TCPIP::drum.invalid::5025::SOCKET", False),
        ("ASRL3::INSTR", True),
        ("GPIB0::7::INSTR", True),
        ("TCPIP::gateway.invalid::gpib0,7::INSTR", True),
    ],
)
def test_a_shared_line_has_one_connection_by_default(edit_template, resource, is_exclusive):
    assert (
        edit_template(("TCPIP::drum.invalid::5025::SOCKET", resource)).links["drum"].is_exclusive
        == is_exclusive
    )


def list_keys(schema):
    tables = schema["$defs"] | {"Settings": schema}
    return {name: " ".join(table["properties"]) for name, table in tables.items() if "properties" in table}


def test_the_keys_of_a_rig_file_do_not_change_with_python_names():
    """A key may be added here. Removing or renaming one breaks laboratories' files and runs' records."""
    point = "scale offset invert bit value"
    link = "timeout connections units read write"
    serial_link = f"{link} baud_rate data_bits parity stop_bits flow_control"
    assert list_keys(settings.Settings.model_json_schema()) == {
        "AxisSection": "link measured_by",
        "ChannelSettings": "name type input role sensitivity zero range calibration terminal coupling "
        "excitation bridge resistance thermocouple pulses_per_revolution quadrature delay",
        "CustomAxisSection": "link measured_by unit min max rest ramp tolerance",
        "DaqSettings": "device rate mains server channels",
        "Interlocks": "burst_rate leak stale watchdog script_timeout hand_stop",
        "Limits": "max_load max_pressure max_speed max_travel",
        "MachineSection": "drum_diameter load pressure speed",
        "ModbusSettings": f"{serial_link} host port framing serial_port device_id word_order writes",
        "Node": f"{point} node",
        "Notify": "command",
        "OpcUaSettings": f"{link} endpoint user password_env password_file allow_plaintext_password "
        "user_certificate user_private_key certificate private_key "
        "server_certificate security_policy",
        "PressureSection": "link measured_by mode",
        "Ramps": "load pressure speed touch_load crawl_speed",
        "Recording": "roll reserve_mb",
        "Register": f"{point} address table type",
        "ScpiCommand": f"{point} command",
        "ScpiQuery": f"{point} query",
        "ScpiSettings": f"{serial_link} resource library identity termination write_termination error_query",
        "Sensor": "identity max_speed max_temperature",
        "Settling": "load pressure speed dwell timeout",
        "SignalSection": "link measured_by unit min max",
        "Simulator": "tread_loss specimen",
        "Takes": "redos min_contacts max_clipped max_hum load_cell_offset",
        "Tire": "identity diameter max_load min_pressure max_pressure max_speed max_temperature",
        "Settings": "machine signals scpi modbus opcua daq limits tire sensor ramps settling "
        "interlocks takes recording notify simulator",
    }
