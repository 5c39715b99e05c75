"""Every row of the two tables of expected values that come with the shared sample files."""

import csv

import numpy as np
import pytest

from acquisition.errors import RefusedError
from tests.support import SHARED, needs_shared

pytestmark = needs_shared
FORMATS = SHARED / "data/formats"


def read_expected_rows(directory):
    path = FORMATS / directory / "expected.csv"
    rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines())) if path.exists() else []
    return [pytest.param(row, id=f"{row['file']}-{row['channel']}") for row in rows]


def check_other_program_row(campaign, recording, row):
    """Assert that an interval between gaps has the row's rate, length, and value at its time."""
    first_s, found = min(track.start_s for track in recording.tracks), []
    with campaign.open_recording(recording) as reader:
        for track in recording.tracks:
            gap_samples = [gap.before_sample for gap in track.gaps]
            for name in (name for name in track.names if name.startswith(row["channel"])):
                columns = np.stack([reader.read_times_s(track) - first_s, reader.read_values([name])[0]])
                for times_s, values in np.split(columns, gap_samples, axis=1):
                    is_at_time = np.abs(times_s - float(row["at_s"])) < 0.3 / track.rate_hz
                    found += [(track.rate_hz, len(values), value) for value in values[is_at_time]]
    rate_hz, value = pytest.approx(float(row["rate_hz"]), 1e-9), pytest.approx(float(row["value"]), 1e-5)
    assert (rate_hz, int(row["samples"]), value) in found


def check_reported_row(campaign, recording, row):
    track, name = recording.find_track([row["channel"]]), row["channel"]
    assert (track.samples, track.get_channel(name).unit) == (int(row["samples"]), row["unit"])
    assert track.rate_hz == pytest.approx(float(row["rate_hz"]), 1e-5)
    with campaign.open_recording(recording) as reader:
        assert reader.read_values([name])[0, 0] == pytest.approx(float(row["first_value"]))


@pytest.mark.parametrize("row", read_expected_rows("other-programs"))
def test_another_programs_file_has_its_expected_values(import_single, row):
    result = import_single(FORMATS / "other-programs" / row["file"])
    check_other_program_row(result.campaign, result.recording, row)


@pytest.mark.parametrize("row", read_expected_rows("reported"))
def test_a_reported_layout_has_its_expected_values(import_single, row):
    path = FORMATS / "reported" / row["file"]
    if row["channel"]:
        result = import_single(path, rate="600rpm" if "--rate 600rpm" in row["note"] else None)
        check_reported_row(result.campaign, result.recording, row)
    else:
        with pytest.raises(RefusedError, match=r"unsupported binary format.*export it as MAT"):
            import_single(path)
