"""The manual's `sh` and `python` examples run, and its other commands at least parse."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from rig.cli import app
from tests.support import ROOT, run_tirerig

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(?:<!-- (?P<file>\S+) -->\n+)?```(?P<language>\w*)\n(?P<text>.*?)^```", re.M | re.S)
COMMANDS = app.commands


def find_blocks(page):
    return BLOCK.finditer(page.read_text(encoding="utf-8"))


def parse_commands(text):
    lines = text.replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line.removeprefix("$ "), comments=True))]


def run_block(block, directory):
    text, named = block["text"], re.match(r"# (\S+\.py)\n", block["text"])
    if name := block["file"] or (named and named[1]):
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")
    if block["language"] == "sh":
        for program, *arguments in parse_commands(text):
            assert program == "tirerig"
            yield run_tirerig(*arguments, cwd=directory)
    elif block["language"] == "python":
        python_arguments = (
            ["-m", "pytest", name] if name and name.startswith("test_") else [name] if name else ["-c", text]
        )
        yield subprocess.run(
            [sys.executable, *python_arguments], cwd=directory, capture_output=True, text=True, timeout=600
        )


RUNNABLE = [
    page for page in PAGES if any(block["language"] in ("sh", "python") for block in find_blocks(page))
]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, demo, tmp_path):
    shutil.copytree(demo, tmp_path / "tirerig-demo")
    for block in find_blocks(page):
        for result in run_block(block, tmp_path):
            assert result.returncode == 0, f"{result.args}\n{result.stdout[-2000:]}\n{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_that_need_a_rig_or_a_labs_files_exist_with_their_options(page):
    for block in (block for block in find_blocks(page) if block["language"] == "console"):
        for line in re.findall(r"^(?:\$ )?tirerig .*", block["text"].replace("\\\n", " "), re.M):
            ((_, name, *arguments),) = parse_commands(line)
            COMMANDS[name].make_context(name, arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_every_command_is_in_the_manual():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert [name for name in COMMANDS if f"tirerig {name}" not in manual] == []
