"""An import that is killed or cannot write loses nothing, and repeating it completes the job."""

import errno
import os
import subprocess
import sys

import pytest

from acquisition.campaign import Campaign
from acquisition.dataset import Dataset
from acquisition.errors import RefusedError, WriteError
from acquisition.journal import Journal
from rig.jobs.files import import_files
from rig.jobs.verifying import verify
from tests.support import ROOT

KILL_AT_NTH_MOVE = """
import os, pathlib, sys
from rig.jobs.files import import_files

moves, replace = [], pathlib.Path.replace
def replace_or_exit(source, target):
    if len(moves) == int(sys.argv[1]):
        os._exit(9)
    moves.append(replace(source, target))
    if len(moves) == int(sys.argv[1]) == 4:
        os._exit(9)
pathlib.Path.replace = replace_or_exit
import_files(sys.argv[3:], sys.argv[2])
"""


@pytest.fixture
def files(write_signal_file):
    return [write_signal_file(f"{name}.csv", value) for name, value in zip("abc", (1, 2, 3), strict=True)]


def assert_complete(directory):
    data = Dataset(directory)
    assert {name: data.arrays(name)["az"][0] for name in data} == {"a": 1, "b": 2, "c": 3}
    assert [finding.condition for finding in verify(directory)] == ["ok"] * 3
    assert {path.name for path in directory.rglob(".*")} <= {".lock"}


@pytest.mark.parametrize("move_count", [0, 1, 3, 4], ids=["marker", "staged", "two moved", "all moved"])
def test_a_killed_import_is_completed_by_repeating_it(files, out, move_count):
    command = [sys.executable, "-c", KILL_AT_NTH_MOVE, str(move_count), out, *files]
    assert subprocess.run(command, cwd=ROOT).returncode == 9
    import_files(files, out)
    assert_complete(out)


def test_a_failed_journal_write_leaves_no_orphan_and_names_the_journal(files, out, monkeypatch):
    def fail_on_the_journal(path, mode="r", **options):
        if mode == "a+b":
            raise OSError(errno.ENOSPC, "No space left on device")
        return open_path(path, mode, **options)

    import_files(files[0], out)
    with monkeypatch.context() as patch:
        open_path = type(out).open
        patch.setattr(type(out), "open", fail_on_the_journal)
        with pytest.raises(WriteError, match=r"journal\.jsonl cannot be written: No space"):
            import_files(files, out)
    assert os.listdir(out / "recordings") == ["a.tdms"]  # noqa: PTH208
    import_files(files, out)
    assert_complete(out)


def test_files_whose_entry_was_written_survive_an_interrupt(files, out, monkeypatch):
    def append_then_interrupt(*arguments, **fields):
        append(*arguments, **fields)
        raise KeyboardInterrupt

    append = Journal.append
    monkeypatch.setattr(Journal, "append", append_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        import_files(files, out)
    assert_complete(out)


def test_an_orphan_with_other_samples_is_never_replaced(write_signal_file, out):
    import_files(write_signal_file("a.csv", 1), out)
    orphan = (out / "recordings/a.tdms").read_bytes()
    (out / "journal.jsonl").write_text("")
    assert import_files(write_signal_file("a.csv", 7), out)[0].recording.name == "a_2"
    assert (out / "recordings/a.tdms").read_bytes() == orphan


def test_a_missing_or_truncated_recording_is_restored_with_its_conditions(files, out):
    import_files(files, out, load="1 kN")
    (out / "recordings/a.tdms").unlink()
    os.truncate(out / "recordings/b.tdms", 100)
    assert [result.outcome for result in import_files(files, out)] == ["added", "added", "already there"]
    assert_complete(out)
    assert {recording.conditions.load_n for recording in Campaign(out).list_recordings()} == {1000}


@pytest.mark.parametrize("marker", [b"", b'{"form', b'{"format": 1, "crea', bytes(80)])
def test_a_failed_first_write_is_repaired(files, out, marker):
    (out / "recordings").mkdir(parents=True)
    (out / "campaign.json").write_bytes(marker)
    import_files(files, out)
    assert_complete(out)


def test_a_foreign_campaign_json_is_left_alone(files, out):
    out.mkdir()
    (out / "campaign.json").write_text('{"budget": 5}')
    with pytest.raises(RefusedError, match="no format version"):
        import_files(files, out)
    assert (out / "campaign.json").read_text() == '{"budget": 5}'
