"""Listing, checking and starting protocols."""

import pytest

from acquisition.campaign import Campaign
from rig.control import history
from tests.rig.console.harness import Console

SCRIPT = """
from rig import protocol, units as u

@protocol
def one_load(rig, factor=1.0, speed=50 * u.kph):
    rig.reach(load=factor * 150 * u.kgf, pressure=200 * u.kPa, speed=speed)
    rig.record(1 * u.s)
"""


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    with Console(tmp_path_factory.mktemp("lab") / "data") as started:
        yield started


def test_start_runs_the_script_that_was_checked_and_only_once(console):
    path = console.save_protocol("edited", SCRIPT)
    check_id = console.call_api("check_protocol", protocol="edited")["check_id"]
    path.write_text(SCRIPT.replace("150", "450"))
    arguments = {"check_id": check_id, "campaign": "edited", "operator": "a", "tire": "b", "pace": 50}
    console.call_api("start_run", **arguments)
    console.wait_for_outcome()
    (run,) = history.runs(Campaign(console.data / "edited"))
    assert run.takes[0].conditions.load_n == pytest.approx(150 * 9.80665)
    assert (run.directory / "protocol.py").read_text() == SCRIPT
    with pytest.raises(ValueError, match="expired"):
        console.call_api("start_run", **arguments)


@pytest.mark.parametrize("field", ["operator", "tire", "campaign"])
def test_a_run_does_not_start_with_a_blank_field(console, field):
    with pytest.raises(ValueError, match=f"{field.capitalize()}: ") as refusal:
        console.start_run(**{field: " "})
    assert refusal.value.args[1] == field


@pytest.mark.parametrize(
    ("values", "field", "cause"),
    [
        ({"factor": "2", "speed": "400"}, "speed", "400 km/h"),
        ({"factor": "40"}, "factor", "6000 kgf"),
        ({"speed": "1,500"}, "speed", "1500"),
        ({"speed": "3 kN"}, "speed", "kN"),
    ],
)
def test_a_refused_value_is_attributed_to_its_field(console, values, field, cause):
    console.save_protocol("limits", SCRIPT)
    result = console.call_api("check_protocol", protocol="limits", values=values)
    assert (result["field"], "check_id" in result) == (f"parameter:{field}", False)
    assert result["error"].startswith(f"{field.capitalize()}: ") and cause in result["error"]
    assert "line" not in result["error"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [("import os; os._exit(3)", "process"), ("print('{'); 1 / 0", "line 4"), ("(", "line 4")],
)
def test_a_broken_script_does_not_affect_the_console(console, body, cause):
    console.save_protocol("broken", f"from rig import protocol\n@protocol\ndef broken(rig):\n    {body}\n")
    assert {"name": "broken", "summary": ""} in console.call_api("get_setup")["protocols"]
    assert cause in console.call_api("check_protocol", protocol="broken")["error"]
    assert (
        len(console.call_api("check_protocol", protocol="load_sweep", values={"loads": "200"})["takes"]) == 1
    )


def test_a_dangling_link_hides_nothing_else(console):
    console.save_protocol("present", SCRIPT)
    try:
        for path in ("protocols/gone.py", "gone.model", "gone.csv"):
            (console.data / path).symlink_to(console.data / "protocols" / "nothing")
    except OSError:
        pytest.skip("this account may not make links")
    assert {"present", "load_sweep"} <= {item["name"] for item in console.call_api("get_setup")["protocols"]}
    assert console.call_api("get_catalog")["models"] == []
