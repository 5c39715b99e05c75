import shutil

import pytest

from rig.jobs.verifying import verify
from tests.support import ROOT, run_tirerig


@pytest.fixture
def campaign(tmp_path):
    shutil.unpack_archive(ROOT / "tests/released/format-1.zip", tmp_path)
    return tmp_path / "campaign"


def list_problems(campaign):
    return {finding.file: finding.condition for finding in verify(campaign) if finding.condition != "ok"}


def edit_journal(campaign, edit_line):
    lines = (campaign / "journal.jsonl").read_text().splitlines(keepends=True)
    (campaign / "journal.jsonl").write_text("".join(map(edit_line, lines)))


def test_an_emptied_journal_fails_and_every_file_is_listed(campaign):
    edit_journal(campaign, lambda line: "")
    files = [*campaign.glob("recordings/*"), campaign / "runs/run001/protocol.py"]
    expected = {path.relative_to(campaign).as_posix(): "not in the journal" for path in files}
    assert list_problems(campaign) == expected
    result = run_tirerig("verify", campaign)
    assert (result.returncode, "not in the journal" in result.stderr) == (1, True)


def test_an_unclosed_entry_needs_its_file(campaign):
    edit_journal(campaign, lambda line: line if '"checksum": ""' in line else "" * ('"recordings"' in line))
    (path,) = campaign.glob("recordings/run001_*take*")
    path.unlink()
    assert list_problems(campaign)[f"recordings/{path.name}"] == "missing"


def test_a_take_that_lost_both_its_file_and_its_entries_is_missing(campaign):
    (path,) = campaign.glob("recordings/run001_*take*")
    edit_journal(campaign, lambda line: "" if f'"name": "{path.stem}"' in line else line)
    path.unlink()
    assert list_problems(campaign) == {f"recordings/{path.name}": "missing"}


def test_a_corrupt_journal_line_is_reported(campaign):
    edit_journal(campaign, lambda line: line.replace('"level": "info"', '"level": info'))
    assert list_problems(campaign) == {"journal.jsonl": "changed"}
