"""Faults that are typical of Windows, through the command."""

import os
import sys

import numpy as np
import pytest

from acquisition.errors import WriteError
from rig import cli
from rig.cli.readout import Terminal
from rig.jobs.export import export
from rig.jobs.fatigue import rainflow
from tests.support import add_recording, lock_file, run_tirerig, windows_only

SAMPLES = np.sin(np.arange(200.0))


def test_redirected_output_is_utf8_under_any_code_page(tmp_path):
    add_recording(tmp_path, "take Δ", 100, {"Δz": SAMPLES})
    result = run_tirerig("info", tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (result.returncode, result.stderr) == (0, "") and "Δ" in result.stdout


def test_the_null_device_as_input_is_no_operator(monkeypatch):
    with open(os.devnull) as null:  # noqa: PTH123
        monkeypatch.setattr(sys, "stdin", null)
        assert Terminal().commands is None


@pytest.mark.parametrize(
    "write_outputs",
    [
        lambda campaign, out: export(campaign, out, overwrite=True),
        lambda campaign, out: rainflow(campaign, "z", out / "cycles.csv", out=out),
    ],
    ids=["export", "rainflow"],
)
def test_no_output_is_lost_when_one_is_open_in_another_program(tmp_path, write_outputs):
    for name in ("a", "b"):
        add_recording(tmp_path / "campaign", name, 100, {"z": SAMPLES})
    write_outputs(tmp_path / "campaign", out := tmp_path / "out")
    expected = {path: path.read_bytes() for path in out.iterdir()}
    locked, *others = sorted(expected)
    for path in others:
        path.unlink()
    with lock_file(locked), pytest.raises(WriteError, match="is open in another program"):
        write_outputs(tmp_path / "campaign", out)
    expected[locked.with_stem(f"{locked.stem} (2)")] = expected[locked]
    assert others and {path: path.read_bytes() for path in out.iterdir()} == expected


@pytest.mark.parametrize("start", [b"MDF     3.30", b"MDF     4.10", b"UnFinMF 4.10"])
def test_a_damaged_mdf_file_gives_one_message_and_leaves_nothing(tmp_path, start):
    pytest.importorskip("asammdf")
    (path := tmp_path / "bad.mf4").write_bytes(start.ljust(16) + np.random.default_rng(0).bytes(500))
    result = run_tirerig("import", path, "--out", tmp_path / "campaign")
    assert result.returncode == 2 and "bad.mf4 is damaged" in result.stderr
    assert "Traceback" not in result.stderr and list(tmp_path.iterdir()) == [path]


@windows_only
def test_a_missing_visual_cpp_runtime_is_named(monkeypatch, mocker):
    mocker.patch.object(cli, "set_output_encoding")
    mocker.patch.object(cli, "app", side_effect=ImportError("DLL load failed"))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SystemExit, match=r"vc_redist\.x64\.exe"):
        cli.main()
