import ast
import re

import pytest

from acquisition.errors import RefusedError
from rig.console.page_errors import COMMAND_CONTROLS, OPTION_FIELDS, describe_error, translate_advice
from tests.support import ROOT

# The console never lets these arise: it supplies the value itself, or has no such function.
UNREACHABLE = {"--simulate", "--rig", "--yes", "--pace", "--fault", "--csv", "--out", "--run", "--publish"}
UNREACHABLE |= {
    "--author",
    "--test",
    "--to",
    "--accept-large-change",
    "--why",
    "--link",
    "--mains",
    "--plots",
    "--tread-loss",
}
UNREACHABLE |= {"--classes", "--width", "--offset", "`tirerig init", "`tirerig run"}


def list_message_strings():
    """Yield each string constant that is not a docstring, in the code that the console calls."""
    for package in ("acquisition", "labeling", "learning", "estimation", "rig"):
        for path in (ROOT / package).rglob("*.py"):
            if not {"cli", "console", "simulator"} & set(path.relative_to(ROOT).parts):
                nodes = list(ast.walk(ast.parse(path.read_bytes())))
                docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
                for node in nodes:
                    if isinstance(node, ast.Constant) and " " in str(node.value) and node not in docstrings:
                        yield str(node.value)


def test_no_message_leaves_command_line_advice_on_the_page():
    pattern = re.compile(r"(?<![\w-])--[a-z][a-z-]+|`tirerig [a-z]+")
    advice = {match for text in list_message_strings() for match in pattern.findall(translate_advice(text))}
    assert sorted(advice - UNREACHABLE) == []  # Add it to OPTION_FIELDS, COMMAND_CONTROLS or UNREACHABLE.


def test_every_control_that_advice_names_is_on_the_page():
    page = (ROOT / "rig/console/static/index.html").read_text(encoding="utf-8")
    for name, label in OPTION_FIELDS.values():
        assert f">{label}" in page or label == "Input channels", label
        assert not name or f'name="{name}"' in page or name == "channel", name
    for text in COMMAND_CONTROLS.values():
        assert all(f">{label}<" in page for label in re.findall("“(.*?)”", text)), text


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (RefusedError("Set a shorter --window."), ("Set a shorter “Window”.", "window")),
        (RefusedError("a--rate and '--rate' are names"), ("a--rate and '--rate' are names", "")),
        (PermissionError(13, "Permission denied", "x.csv"), ("x.csv cannot be used: Permission denied.", "")),
    ],
)
def test_an_error_is_described_in_the_terms_of_the_page(error, expected):
    assert tuple(describe_error(error).values()) == expected
