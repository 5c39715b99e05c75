import errno
import os
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from acquisition import atomic
from acquisition.atomic import atomic_write, defer_locked_file_errors, make_temporary_name, remove_leftovers
from acquisition.errors import WriteError
from tests.support import ROOT, lock_file


def test_a_failed_write_keeps_the_old_content_and_names_the_file(tmp_path):
    def write_until_the_disk_is_full():
        with atomic_write(path) as temporary:
            temporary.write_text("half")
            raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "scores.csv").write_text("old")
    with pytest.raises(WriteError, match=r"scores\.csv cannot be written: No space left"):
        write_until_the_disk_is_full()
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_the_content_is_synced_before_it_replaces_the_old_one(tmp_path, monkeypatch):
    (path := tmp_path / "rig.toml").write_text("old")
    contents_at_sync = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: contents_at_sync.append(path.read_text()))
    with atomic_write(path) as temporary:
        temporary.write_text("new")
    assert (contents_at_sync[0], path.read_text()) == ("old", "new")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes, and links need a privilege")
def test_a_link_is_written_through_and_the_mode_is_kept(tmp_path):
    (target := tmp_path / "target").touch(0o640)
    (link := tmp_path / "link").symlink_to(target)
    with atomic_write(link) as temporary:
        temporary.write_text("new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o640)


def test_only_the_leftovers_of_dead_writers_are_removed(tmp_path):
    script = (
        "import os, sys, pathlib; from acquisition.atomic import atomic_write\n"
        "with atomic_write(pathlib.Path(sys.argv[1])) as path: path.touch(); os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.csv"], cwd=ROOT)
    assert len(list(tmp_path.glob(".partial-*"))) == 1
    (tmp_path / ".exporting-x1y2z3").mkdir()
    kept = {make_temporary_name("partial", "b.csv"), ".partial-1@00000000-other-host.csv", ".my-notes"}
    for name in kept:
        (tmp_path / name).touch()
    remove_leftovers(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == kept


def write_text(path, text, **options):
    with atomic_write(path, **options) as temporary:
        temporary.write_text(text)


def read_directory(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def test_the_content_for_a_locked_file_is_kept_beside_it_and_overwrites_nothing(tmp_path):
    (path := tmp_path / "a.csv").write_text("old")
    (tmp_path / "a (2).csv").write_text("other")
    with lock_file(path), pytest.raises(WriteError, match=r"a\.csv is open in another .* in .*a \(3\)\.csv"):
        write_text(path, "new")
    assert read_directory(tmp_path) == {"a.csv": "old", "a (2).csv": "other", "a (3).csv": "new"}


def test_a_file_that_is_locked_briefly_is_replaced(tmp_path, monkeypatch):
    (path := tmp_path / "a.csv").write_text("old")
    with ExitStack() as stack:
        stack.enter_context(lock_file(path))
        monkeypatch.setattr(atomic, "time", SimpleNamespace(sleep=lambda duration_s: stack.close()))
        write_text(path, "new")
    assert read_directory(tmp_path) == {"a.csv": "new"}


def test_a_locked_file_that_is_written_without_sync_gets_no_copy(tmp_path):
    (path := tmp_path / "status.json").write_text("old")
    with lock_file(path), pytest.raises(WriteError, match=r"status\.json cannot be written"):
        write_text(path, "new", sync=False)
    assert read_directory(tmp_path) == {"status.json": "old"}


def test_a_locked_file_does_not_prevent_later_outputs(tmp_path):
    @defer_locked_file_errors()
    def write_outputs():
        with defer_locked_file_errors():
            write_text(path, "new")
        write_text(tmp_path / "b.csv", "second")

    (path := tmp_path / "a.csv").write_text("old")
    with lock_file(path), pytest.raises(WriteError, match=r"a \(2\)\.csv"):
        write_outputs()
    assert read_directory(tmp_path) == {"a.csv": "old", "a (2).csv": "new", "b.csv": "second"}
