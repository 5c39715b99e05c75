"""Only the console's own page gets answers, and only about its own directories."""

import json
from contextlib import suppress

import psutil
import pytest

from acquisition.campaign import Campaign
from tests.rig.console.harness import Console
from tests.support import run_tirerig

SCRIPT = """
from pathlib import Path
from rig import protocol
Path(__file__).with_suffix(".ran").touch()

@protocol
def outside(rig): pass
"""


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lab")
    Campaign.open_or_create(directory / "data" / "own")
    Campaign.open_or_create(directory / "private")
    for campaign in ("data/own", "private"):
        (directory / campaign / "report.html").write_text("<p>a report</p>")
    (directory / "outside.py").write_text(SCRIPT)
    (directory / "states.csv").write_text("load [kgf],pressure [kPa],speed [km/h]\n200,200,50\n")
    with Console(directory / "data") as started:
        yield started


def test_it_listens_on_loopback_only(console):
    listening = [
        item.laddr for item in console.process.net_connections() if item.status == psutil.CONN_LISTEN
    ]
    assert listening == [("127.0.0.1", console.port)]


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost"])
def test_its_own_page_is_answered(console, name):
    host = f"{name}:{console.port}"
    own = {"Host": host, "Origin": f"http://{host}", "Sec_Fetch_Site": "same-origin"}
    response = console.send_request("POST", "/api/get_catalog", X_Token=console.token, **own)
    assert json.loads(response.content)["campaigns"] == ["own"]


@pytest.mark.parametrize(
    "foreign",
    [
        {"Host": "elsewhere.example:PORT"},
        {"Host": "127.0.0.1.elsewhere.example:PORT"},
        {"Host": "127.0.0.1:1"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
    ],
    ids=str,
)
def test_a_foreign_request_is_refused_even_with_the_token(console, foreign):
    headers = {name: text.replace("PORT", str(console.port)) for name, text in foreign.items()}
    for method, path in [
        ("POST", "/api/get_status"),
        ("POST", "/api/stop_run"),
        ("GET", f"/files/{console.token}/own/report.html"),
    ]:
        response = console.send_request(method, path, X_Token=console.token, **headers)
        assert response.status == 403
        assert not response.getheader("Access-Control-Allow-Origin")


@pytest.mark.parametrize("token", ["", "wrong", "%C3%A9"])
def test_nothing_is_read_or_commanded_without_the_token(console, token):
    for method, path in [
        ("POST", "/api/get_status"),
        ("POST", "/api/start_run"),
        ("POST", "/upload"),
        ("GET", f"/files/{token}/own/report.html"),
    ]:
        assert console.send_request(method, path, X_Token=token).status == 403
    shell = console.send_request("GET", "/")
    assert shell.status == 200
    assert console.token.encode() not in shell.content
    assert "frame-ancestors 'none'" in shell.getheader("Content-Security-Policy")


def test_there_is_no_websocket(console):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec_WebSocket_Version": "13"}
    upgrade["Sec_WebSocket_Key"] = "AAAAAAAAAAAAAAAAAAAAAA=="
    assert console.send_request("GET", "/", Origin="http://elsewhere.example", **upgrade).status == 403
    assert console.send_request("GET", "/api/get_status", X_Token=console.token, **upgrade).status == 405


def test_a_report_is_served_with_scripts_off(console):
    response = console.send_request("GET", f"/files/{console.token}/own/report.html")
    assert response.content == b"<p>a report</p>"
    assert "sandbox" in response.getheader("Content-Security-Policy")
    assert "allow-scripts" not in response.getheader("Content-Security-Policy")
    assert console.send_request("GET", f"/files/{console.token}/own/campaign.json").status == 404


@pytest.mark.parametrize("name", ["../private", "..\\private", "own/../../private", "..", "", "ABSOLUTE"])
def test_a_name_cannot_lead_out_of_the_data_directory(console, name):
    name = name.replace("ABSOLUTE", str(console.data.parent / "private"))
    for function, arguments in [
        ("list_takes", {"campaign": name}),
        ("label_campaign", {"campaign": name}),
        ("write_report", {"campaign": name}),
        ("score_model", {"campaign": "own", "model": f"{name}/x"}),
        ("train_model", {"task": "force", "campaign": "own", "name": f"{name}/x"}),
    ]:
        with pytest.raises(ValueError, match="cannot be a name"):
            console.call_api(function, **arguments)
    with pytest.raises(ValueError, match="cannot be a name"):
        console.start_run(campaign=name)
    assert console.send_request("GET", f"/files/{console.token}/{name}/report.html").status == 400


def test_static_files_are_the_only_files_served(console):
    for path in ("/static/../server.py", "/static/..%2Fserver.py", "/static/..%5Cserver.py"):
        assert console.send_request("GET", path).status == 404


def test_only_its_own_protocols_are_run(console):
    script = console.data.parent / "outside.py"
    for name in (str(script), "../outside", "../../outside"):
        assert "There is no protocol" in console.call_api("check_protocol", protocol=name)["error"]
    assert not script.with_suffix(".ran").exists()


def test_links_that_lead_out_are_not_followed(console):
    (console.data / "protocols").mkdir()
    with suppress(OSError):
        (console.data / "linked").symlink_to(console.data.parent / "private")
        (console.data / "protocols" / "outside.py").symlink_to(console.data.parent / "outside.py")
    if not (console.data / "linked").is_symlink():  # Wine reports success without making one.
        pytest.skip("this account may not make links")
    assert console.call_api("get_catalog")["campaigns"] == ["own"]
    assert "outside" not in [item["name"] for item in console.call_api("get_setup")["protocols"]]
    with pytest.raises(ValueError, match="leads out"):
        console.call_api("list_takes", campaign="linked")


def test_a_protocol_gets_only_tables_from_the_data_directory(console):
    table = console.data.parent / "states.csv"
    assert (
        "cannot be a name"
        in console.call_api("check_protocol", protocol="matrix", values={"table": str(table)})["error"]
    )
    (console.data / "states.csv").write_text(table.read_text())
    assert console.call_api("get_setup")["tables"] == ["states.csv"]
    assert (
        len(console.call_api("check_protocol", protocol="matrix", values={"table": "states.csv"})["takes"])
        == 1
    )


def test_an_upload_and_its_list_stay_among_the_chosen_files(console):
    console.call_api("begin_upload", size_bytes=100)
    assert console.send_request("POST", "/upload?name=../x.csv", "1", X_Token=console.token).status == 400
    console.send_request(
        "POST", "/upload?name=list.csv", "file,rate [Hz]\n../../states.csv,100\n", X_Token=console.token
    )
    console.call_api("import_uploads", campaign="new", table="list.csv", options={})
    assert "not among the chosen files" in console.wait_for_job()["error"]["error"]
    assert not [*console.data.glob("new"), *console.data.glob(".upload*"), *console.data.glob("x.csv")]
    with pytest.raises(ValueError, match="GB are free"):
        console.call_api("begin_upload", size_bytes=10**18)


@pytest.mark.parametrize("body", ["[", "[]", '{"key": 1}', '{"other": 1}', '{"live": {"span_s": "long"}}'])
def test_a_malformed_call_is_refused(console, body):
    assert console.send_request("POST", "/api/get_status", body, X_Token=console.token).status == 400


def test_a_start_that_cannot_work_is_refused_with_its_cause(console):
    for options, cause in [
        ([], "either a rig file"),
        (["--rig", console.data / "none.toml"], "none.toml"),
        (["--simulate", "--port", console.port], "Name another with --port"),
        (["--simulate", "--data", console.data / "own"], "directory that holds campaigns"),
    ]:
        result = run_tirerig("console", *options, timeout=60)
        assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
