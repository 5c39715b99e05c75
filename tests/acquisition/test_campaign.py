import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acquisition.campaign import Campaign, make_file_stem, make_unique_name, split_contiguous
from acquisition.errors import RefusedError
from acquisition.recording import Channel, Recording, Track

CHANNELS = (Channel("a", "g", scale=(1.0, 0.5)), Channel("b", "V"))


def test_a_directory_of_other_files_is_not_made_a_campaign(tmp_path):
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(RefusedError, match="exists and is not a campaign"):
        Campaign.open_or_create(tmp_path)


def test_a_campaign_of_a_newer_format_is_refused(tmp_path):
    (tmp_path / "campaign.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(RefusedError, match="newer tirerig"):
        Campaign(tmp_path)


def test_only_one_writer_adds_recordings(tmp_path):
    with (
        Campaign.open_or_create(tmp_path).lock_for_writing(),
        pytest.raises(RefusedError, match="is writing"),
        Campaign(tmp_path).lock_for_writing(),
    ):
        pass


@given(st.lists(st.text(max_size=130) | st.sampled_from(["a", "A", "../a", "con", "x" * 200]), max_size=8))
def test_any_names_get_distinct_files_inside_the_directory(requested_names):
    taken = []
    for name in requested_names:
        taken.append(make_unique_name(name, taken))
    stems = {make_file_stem(name).casefold() for name in taken}
    assert len(stems) == len(requested_names)
    assert not any("/" in stem or "\\" in stem for stem in stems)


def test_only_gapless_recordings_of_one_run_are_contiguous():
    tracks = (Track("signals", 10.0, CHANNELS, samples=10),)
    layout = [("1", 0), ("1", 10), ("1", 25), ("2", 35), ("", 0), ("", 10)]
    recordings = [Recording("r", tracks, run=run, first_sample=first) for run, first in layout]
    assert [len(sequence) for sequence in split_contiguous(recordings)] == [2, 1, 1, 1, 1]
