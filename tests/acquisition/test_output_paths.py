import os
import zipfile

import pytest

from acquisition.errors import RefusedError
from acquisition.output_paths import check_output_path
from tests.support import add_recording


@pytest.fixture
def laboratory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add_recording(tmp_path / "campaign", "take", 10, {"az": [1.0, 2.0]})
    (tmp_path / "copy.dat").write_bytes((tmp_path / "campaign/recordings/take.tdms").read_bytes())
    with zipfile.ZipFile("force.model", "w") as archive:
        archive.writestr("card.json", "{}")
    for name, text in {"rig.toml": "[broken", "rig.bak": "[limits]", "list.csv": "a", "old.csv": "a"}.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("campaign/journal.jsonl", "belongs to the campaign"),
        ("campaign/JOURNAL.jsonl", "belongs to the campaign"),
        ("campaign/corrections.jsonl", "belongs to the campaign"),
        ("campaign/x/../recordings/new.csv", "belongs to the campaign"),
        ("campaign/runs/run001/protocol.py", "belongs to the campaign"),
        ("campaign/models/abc/evidence.json", "belongs to the campaign"),
        ("copy.dat", "is a recording"),
        ("force.model", "is a model"),
        ("Force.MODEL", "is a model"),
        ("rig.toml", "is a rig file"),
        ("rig.bak", "is a rig file"),
        ("list.csv", "is an input"),
    ],
)
def test_a_protected_file_is_refused(laboratory, path, cause):
    with pytest.raises(RefusedError, match=f"--csv: .* {cause}"):
        check_output_path(path, "--csv", ["campaign", "list.csv", None])


@pytest.mark.skipif(os.name == "nt", reason="Links need a privilege")
@pytest.mark.parametrize("make_link", [os.link, os.symlink])
@pytest.mark.parametrize("target", ["campaign/campaign.json", "force.model", "list.csv"])
def test_a_link_to_a_protected_file_is_refused(laboratory, make_link, target):
    make_link(target, "out.csv")
    with pytest.raises(RefusedError, match="never overwritten"):
        check_output_path("out.csv", "--csv", ["campaign", "list.csv"])


@pytest.mark.parametrize("path", ["new/x.csv", "old.csv", "campaign/report.html", "campaign/models/a.model"])
def test_any_other_path_is_accepted(laboratory, path):
    assert check_output_path(path, "--csv", ["campaign", "list.csv"]) is None


def test_a_model_may_replace_only_a_model_that_is_no_input(laboratory):
    check_output_path("force.model", "--out", ["campaign"], may_replace_model=True)
    with pytest.raises(RefusedError, match="is an input"):
        check_output_path("force.model", "--out", ["force.model"], may_replace_model=True)
