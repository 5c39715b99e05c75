from math import isnan

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.machine.scpi_replies import parse_error_code, parse_value_reply
from rig.settings.scpi import ScpiQuery

LOAD_QUERY = ScpiQuery(query="MEAS:FORC?")


@pytest.mark.parametrize(
    "reply",
    [
        "4025",
        "+4.025E+03",
        "4025.",
        "4025 N",
        "4025N",
        "4.025kN",
        "4.025E+00 KN",
        "MEAS:FORC 4025",
        ":MEASURE:FORCE 4.025E3",
        "MEAS:FORC?\t4025 N",
        "F=4025",
        "Load: 4025",
    ],
)
def test_a_header_or_a_unit_gives_the_same_value(reply):
    assert parse_value_reply(reply, "load", LOAD_QUERY, "N") == pytest.approx(4025)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "OK",
        "ERROR 113",
        "E113",
        "MEAS:PRES 210",
        "210 KPA",
        "12 XYZ",
        '0,"No error"',
        "ACME,D1,7,2",
        "1;2",
        "4,025",
    ],
)
def test_a_reply_to_another_query_or_in_another_dimension_is_refused(reply):
    with pytest.raises(ValueError, match="MEAS:FORC"):
        parse_value_reply(reply, "load", LOAD_QUERY, "N")


def test_scpi_suffixes_transducer_outputs_and_overflow():
    assert parse_value_reply("212 FAR", "temperature", LOAD_QUERY, "degC") == pytest.approx(100)
    assert parse_value_reply("+1.5E+00VDC", "load", ScpiQuery(query="READ?", scale=2000), "N") == 1.5
    assert isnan(parse_value_reply("-9.9E37", "load", LOAD_QUERY, "N"))


@given(st.floats(-1e30, 1e30), st.sampled_from(["", "MEAS:FORC "]), st.sampled_from(["", "N", " N"]))
def test_any_number_survives_a_header_and_a_unit(number, header, unit):
    assert parse_value_reply(f"{header}{number!r}{unit}", "load", LOAD_QUERY, "N") == number


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ('+0,"No error"', 0),
        ('0\t"No error"', 0),
        ("0", 0),
        ("No error", 0),
        (':SYST:ERR 0,"No error"', 0),
        ('-113\t"Undefined header"', -113),
        ("SYST:ERR -222,Data out of range;1,2", -222),
    ],
)
def test_error_replies(reply, code):
    assert parse_error_code(reply, "SYST:ERR?") == code


@pytest.mark.parametrize("reply", ["0.25", "ACME,D1,0,0", ""])
def test_a_measurement_or_an_identity_confirms_no_command(reply):
    with pytest.raises(ValueError, match="not an error code"):
        parse_error_code(reply, "SYST:ERR?")
