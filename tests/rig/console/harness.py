"""Starts a console and a browser, and operates the page with real key presses and clicks."""

import http.client
import json
import re
import shutil
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from urllib.parse import parse_qs, urlsplit

import psutil
import tomlkit

from rig.settings import read_template
from tests.support import COMMAND

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
TIMEOUT_S = 180
_OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]


class Console:
    """`tirerig console` in a process of its own."""

    def __init__(self, data, *options):
        command = [*COMMAND, "console", "--data", data, "--port", 0, *(options or ["--simulate"])]
        self.process = psutil.Popen(
            map(str, command), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
        )
        self.data, self.address = data, re.search(r"http://\S+", self.process.stdout.readline())[0]
        parts = urlsplit(self.address)
        self.port, self.token = parts.port, parse_qs(parts.query)["token"][0]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Kill the console and its descendants, runs included."""
        with suppress(psutil.NoSuchProcess):
            kill_at_once([*self.process.children(recursive=True), self.process])
        self.process.wait()
        self.process.stdout.close()

    def send_request(self, method, path, body=None, **headers):
        """Return the response, with its body as `content`."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_S)) as connection:
            connection.request(
                method, path, body, {name.replace("_", "-"): text for name, text in headers.items()}
            )
            response = connection.getresponse()
            response.content = response.read()
        return response

    def call_api(self, function, /, **arguments):
        """Make a call as the page does. A refusal is raised as ValueError(message, field)."""
        response = self.send_request("POST", f"/api/{function}", json.dumps(arguments), X_Token=self.token)
        content = json.loads(response.content)
        if response.status == 400:
            raise ValueError(content["error"], content["field"])
        assert response.status == 200, content
        return content

    def save_protocol(self, name, text):
        path = self.data / "protocols" / f"{name}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    def start_run(self, protocol="load_sweep", values=None, models=(), **options):
        plan = self.call_api("check_protocol", protocol=protocol, values=values, models=models)
        assert "check_id" in plan, plan
        options = {"campaign": "campaign", "operator": "operator", "tire": "tire"} | options
        self.call_api("start_run", check_id=plan["check_id"], **options)

    def find_run_process(self):
        return next(child for child in self.process.children() if "rig.jobs.detached" in child.cmdline()[-1])

    def wait_for_status(self, predicate, **arguments):
        deadline = time.monotonic() + TIMEOUT_S
        while not predicate(status := self.call_api("get_status", **arguments)):
            assert time.monotonic() < deadline, status
            time.sleep(0.1)
        return status

    def wait_for_state(self, state):
        return self.wait_for_status(lambda status: status["run"] and status["run"]["state"] == state)["run"]

    def wait_for_outcome(self):
        return self.wait_for_status(lambda status: status["run"] and status["run"]["outcome"])["run"]

    def wait_for_job(self):
        return self.wait_for_status(lambda status: status["job"]["state"] not in ("working", "cancelling"))[
            "job"
        ]


def write_rig_file(directory, *channel_names):
    """Write the simulator's rig file with only these channels, which makes its runs cheaper."""
    document = tomlkit.parse(read_template()).unwrap()
    document["daq"]["channels"] = [
        channel for channel in document["daq"]["channels"] if channel["name"] in channel_names
    ]
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "rig.toml").write_text(tomlkit.dumps(document), encoding="utf-8")
    return directory / "rig.toml"


def kill_at_once(processes):
    """Suspend all before killing any, so that a guard cannot react to its controller's death."""
    for send_signal in (psutil.Process.suspend, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                send_signal(process)


@contextmanager
def launch_chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=[*_OFFLINE_FLAGS, "--disable-gpu"]
        )
        yield browser
        browser.close()


def type_text(page, selector, text):
    """Replace a field's content key by key."""
    page.click(selector)
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.press("Delete")
    page.keyboard.type(text)


def choose_option(page, selector, label):
    """Open a list with the mouse, and choose an option with the arrow keys."""
    option = page.locator(selector).get_by_role("option", name=label, exact=True)
    option.wait_for(state="attached")
    index = option.evaluate("option => option.index")
    page.click(selector)
    for key in ["Home", *["ArrowDown"] * index, "Enter"]:
        page.keyboard.press(key)


def click_button(page, name):
    page.get_by_role("button", name=name).click()


def open_view(page, name):
    page.get_by_role("link", name=name).click()


def choose_files(page, files):
    with page.expect_file_chooser() as chooser:
        page.click("#files")
    chooser.value.set_files(files)


def expect_text(page, selector, pattern):
    from playwright.sync_api import expect

    expect(page.locator(selector)).to_contain_text(re.compile(pattern, re.S))


def wait_for_job(page, title):
    expect_text(page, "#job", rf"{title}.*: (done|failed)")
    assert ": done" in page.inner_text("#job"), page.inner_text("#job")


def fill_run_form(page, protocol, campaign, pace, operator="A. Operator", **values):
    page.click(f"#protocols [value={protocol}]")
    fields = {"#operator": operator, "#tire": "T-17", "#out": campaign, "#pace": str(pace)}
    for selector, text in (
        fields | {f"[data-parameter={name}]": text for name, text in values.items()}
    ).items():
        type_text(page, selector, text)
