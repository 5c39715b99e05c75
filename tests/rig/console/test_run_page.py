"""The Run and Live views in Chromium: prompts, further signals, and a lost connection."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.rig.console.harness import Console, click_button, expect_text, fill_run_form, open_view
from tests.rig.instrument_fixtures import make_custom_rig_text

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.realtime

PROTOCOL = """
from rig import protocol, units as u

@protocol
def cambered(rig, camber=2 * u.deg):
    choices = [f"{count} takes on the long side of the tread" for count in range(1, 10)]
    answer = rig.ask("How many takes?", choices)
    for index in range(int(answer[0])):
        rig.reach(load=(200 + index) * u.kgf, pressure=200 * u.kPa, speed=50 * u.kph, camber=camber)
        rig.record(1 * u.hour)
"""


def test_further_signals_are_shown_and_the_takes_follow_an_answer(tmp_path, page):
    (tmp_path / "rig.toml").write_text(make_custom_rig_text(), encoding="utf-8")
    options = ["--simulate", "--rig", tmp_path / "rig.toml", "--protocols", tmp_path / "data" / "protocols"]
    (tmp_path / "data" / "protocols").mkdir(parents=True)
    with Console(tmp_path / "data", *options) as console:
        console.save_protocol("cambered", PROTOCOL)
        page.goto(console.address)
        fill_run_form(page, "cambered", "campaign", pace=5, camber="9")
        expect_text(page, "#plan-remarks", "^✕ Camber: .*9 deg")
        fill_run_form(page, "cambered", "campaign", pace=5, camber="-3")
        click_button(page, "Start run")
        expect_text(page, "#prompt", "tread")
        page.click("#prompt input")
        page.keyboard.type("7 mm\n")
        expect_text(page, "#prompt", "How many takes")
        for button in page.locator("#prompt button").all():
            expect(button).to_be_in_viewport(ratio=1)
        click_button(page, "3 takes")
        expect_text(page, "#tally", "0 done.*3 pending")
        expect_text(page, "#run-facts", r"Time left(2:5\d|3:0\d):")
        expect_text(page, "#matrix", "200 kgf.*camber -3 deg.*Current.*201 kgf.*202 kgf")
        expect_text(page, "#gauges", r"Camberset −3\.000−[23]\.\d+deg")
        open_view(page, "Live")
        expect_text(page, "#live-signals", r"Camber−\d.*Ambient\d+\.\d+ °C.*Tread7\.000 mm \(typed\)")


def test_a_lost_connection_greys_the_numbers_until_it_is_back(console, page):
    console.start_run()
    page.goto(f"{console.address}#live")
    expect_text(page, "#summary", "kPa")
    console.process.suspend()
    expect_text(page, "#lost", "No connection")
    expect(page.locator("#view-live")).to_have_css("filter", "grayscale(1)")
    expect(page.locator("#pause")).to_be_disabled()
    click_button(page, "STOP")
    expect_text(page, "#notice", "did not confirm the stop.*emergency stop")
    console.process.resume()
    expect(page.locator("#lost")).to_be_hidden()
    page.goto(console.address.replace(console.token, "old"))
    expect_text(page, "#lost", "no valid token")


class EmptyPageHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()


def test_a_page_from_another_origin_can_neither_read_nor_command_even_with_the_token(console, page):
    console.start_run()
    script = """async ([host, token]) => {
        const callApi = (name, mode) => fetch(`http://${host}/api/${name}`,
            {method: "POST", mode, headers: {"X-Token": token}, body: '{"key": ""}'}
        ).then(response => response.text(), () => "");
        const socket = new Promise(resolve => Object.assign(new WebSocket(`ws://${host}/?token=${token}`),
            {onopen: () => resolve("open"), onerror: () => resolve("")}));
        const calls = [callApi("get_status", "cors"), callApi("stop_run", "cors")];
        return Promise.all([...calls, callApi("stop_run", "no-cors"), socket]);
    }"""
    with ThreadingHTTPServer(("127.0.0.1", 0), EmptyPageHandler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
    assert page.evaluate(script, [f"127.0.0.1:{console.port}", console.token]) == [""] * 4
    later_s = console.call_api("get_status")["run"]["elapsed_s"] + 1
    run = console.wait_for_status(
        lambda status: status["run"]["elapsed_s"] > later_s or status["run"]["outcome"]
    )["run"]
    assert not run["outcome"] and run["state"] != "stopping"
