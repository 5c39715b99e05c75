from typing import Literal

import pint
import pytest

from acquisition.errors import RefusedError
from rig import units as u
from rig.scripting.parameters import describe_parameters, format_parsed_value, format_value, parse_arguments


def example_protocol(
    rig,
    load=300 * u.kgf,
    loads=[150, 270] * u.kgf,
    cambers=(-2 * u.deg, 2 * u.deg),
    frequency=1 * u.Hz,
    torque=pint.Quantity(5, "N*m"),
    fraction=0.5,
    repeats=1,
    laps=(1, 2),
    weights: list[float] | None = None,
    surfaces=("dry", "wet"),
    gear: Literal[1, 2] = 1,
):
    pass


PARAMETERS = {parameter.name: parameter for parameter in describe_parameters(example_protocol)}


@pytest.mark.parametrize(
    ("name", "text", "echo"),
    [
        ("load", None, "300 kgf"),
        ("load", "2'500 KGF", "2500 kgf"),
        ("load", "2,5 kN", "2.5 kN = 254.929 kgf"),
        ("loads", "2,5; 3,5 kN", "2.5; 3.5 kN = 254.929; 356.901 kgf"),
        ("cambers", "-1,5; 0; 1,5°", "-1.5; 0; 1.5 deg"),
        ("frequency", "600 rpm", "600 rpm = 10 Hz"),
        ("torque", "0.1 kNm", "0.1 kNm = 100 m*N"),
        ("fraction", "0,25", "0.25"),
        ("repeats", "1 000", "1000"),
        ("weights", "0,5; 1,5", "0.5; 1.5"),
        ("surfaces", "dry,rough", "dry; rough"),
    ],
)
def test_echo_shows_the_value_as_parsed(name, text, echo):
    assert format_parsed_value(PARAMETERS[name], text) == echo


@pytest.mark.parametrize(
    ("name", "text"),
    [("loads", "2,5 kN, 3,5 kN"), ("loads", "2; 3 kN; 400 kgf"), ("laps", "1,5"), ("fraction", "1,500")],
)
def test_ambiguous_text_is_refused_by_the_run_and_the_echo(name, text):
    with pytest.raises(RefusedError, match=f"The parameter {name}: .* is ambiguous"):
        parse_arguments(example_protocol, {name: text})
    with pytest.raises(RefusedError, match="is ambiguous"):
        format_parsed_value(PARAMETERS[name], text)


def test_values_have_the_types_of_their_defaults():
    values = parse_arguments(example_protocol, {"laps": "3; 4", "gear": "2", "torque": "7 Nm"})
    assert (repr(values["laps"]), values["gear"]) == ("[3, 4]", 2)
    assert values["torque"] + pint.Quantity(1, "N*m") == pint.Quantity(8, "N*m")


def test_recorded_text_parses_to_the_same_values():
    typed = {"load": "2 kN", "loads": "1'500 N", "cambers": "0.1 rad", "laps": "1; 500", "torque": "1 kNm"}
    recorded = {name: format_value(value) for name, value in parse_arguments(example_protocol, typed).items()}
    assert {
        name: format_value(value) for name, value in parse_arguments(example_protocol, recorded).items()
    } == recorded
