"""A script's process cannot block, exhaust or outlive its controller."""

import subprocess

import pytest

from acquisition.errors import RefusedError
from rig.jobs import running
from rig.scripting import executor
from tests.rig.rigs import make_small_settings
from tests.support import COMMAND


def test_printing_to_a_full_pipe_does_not_end_the_run(script, tmp_path):
    path = script("for _ in range(3000):\n    print('x' * 100)\nrig.hold(1 * u.s)")
    command = [*COMMAND, "run", path, "--simulate", "--out", tmp_path / "out"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as process:
        assert process.wait(60) == 0
        assert process.stderr.read(100) == b"x" * 100


def test_a_script_that_exhausts_memory_is_refused(script, monkeypatch):
    monkeypatch.setattr(executor, "MAX_MEMORY_BYTES", 150 << 20)
    with pytest.raises(RefusedError, match="limit of memory"):
        running.check(script("list(range(10**8))"))


@pytest.mark.parametrize("line", ["while True: pass", "sum(range(10**12))"])
def test_a_script_that_never_ends_is_refused_even_inside_one_call(script, line):
    with pytest.raises(RefusedError, match=r"line 5: after this line.*never end"):
        path = script(f"rig.hold(1 * u.s)\ntime.sleep(0.05)\n{line}")
        running.check(path, make_small_settings(interlocks={"script_timeout": "0.5 s"}))


@pytest.mark.parametrize(
    ("text", "cause"), [("import os; os._exit(3)", "its process died"), ("exit()", "exits before")]
)
def test_a_script_that_exits_while_loading_is_refused(tmp_path, text, cause):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(RefusedError, match=cause):
        running.check(tmp_path / "mine.py")
