import re
import subprocess
import sys

import pytest

HEAVY = {"torch", "sklearn", "starlette", "uvicorn"}


def list_imported_packages(*arguments):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "rig", *map(str, arguments)],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-2000:]
    modules = set(re.findall(r"\| +(\w+)", result.stderr))
    assert "click" in modules
    return modules


def test_help_loads_no_numerical_library():
    assert not list_imported_packages("--help") & (HEAVY | {"numpy", "pint", "pydantic"})


@pytest.mark.parametrize(
    "command",
    [
        "check load_sweep",
        "info {demo}/campaign",
        "info {demo}/force.model",
        "run load_sweep --simulate --out {out} --set dwell=1s --set loads=200kgf --model {demo}/force.model",
    ],
)
def test_checking_looking_and_running_live_load_neither_torch_nor_the_web_stack(command, demo, tmp_path):
    assert (
        not list_imported_packages(*(word.format(demo=demo, out=tmp_path) for word in command.split()))
        & HEAVY
    )
