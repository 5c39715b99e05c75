import csv
import json
import shutil

import numpy as np
import pytest

from acquisition.errors import RefusedError
from labeling.labels import Labels
from labeling.segments import ANGLES_DEG
from rig.jobs import labels as jobs
from rig.simulator import simulate_recording
from tests.support import add_recording, run_tirerig


def write_table(campaign, text):
    path = campaign.directory.parent / "corrections.csv"
    path.write_text(text, encoding="utf-8")
    return path


def load_accepted_rows(campaign, name="take_0"):
    labels = Labels(campaign).require_recording(name)
    return labels, np.flatnonzero(labels.accepted)


def test_corrections_outlast_relabeling_and_name_their_authors(campaign):
    before, (first, second, *_) = load_accepted_rows(campaign)
    spoiled = np.flatnonzero(~before.accepted)[0]
    path = write_table(
        campaign,
        "Recording;Sample;Action;To;Author\n"
        f"take_0;{before.sample[first] + 4};Reject;;\n"
        f"take_0;{before.sample[second]};move;{before.sample[second] + 20};night shift\n"
        f"take_0;{before.sample[spoiled]};accept;;\n",
    )
    jobs.correct(campaign.directory, path, "day shift")
    shutil.rmtree(campaign.directory / "labels")
    after = jobs.label(campaign.directory).require_recording("take_0")
    assert (after.accepted[[first, second, spoiled]] == [False, True, True]).all()
    assert after.author[[first, second, spoiled]].tolist() == ["day shift", "night shift", "day shift"]
    assert after.sample[second] == before.sample[second] + 20
    assert (after.summarize_verdicts().corrected, after.summarize_verdicts().reasons["corrected"]) == (3, 1)


def test_a_moved_contact_is_cut_again(campaign):
    before, (row, *_) = load_accepted_rows(campaign)
    to = round(before.centre[row] + before.period[row] * 3.6 / 360)
    Labels(campaign).corrections.add([before.change("move", [before.sample[row]], "operator", to)])
    after = Labels(campaign).require_recording("take_0")
    (was,), (now,) = before.contacts([row]), after.contacts([row])
    assert abs(now["segment"][:-10] - was["segment"][10:]).max() < 0.1 * was["depth"]
    streamed = next(contacts for _, contacts in after.stream_accepted() if contacts)[0]
    np.testing.assert_array_equal(streamed.segment, now["segment"])


def test_undo_takes_back_one_step_at_a_time_and_stays_on_record(campaign):
    labels, rows = load_accepted_rows(campaign)
    corrections = Labels(campaign).corrections
    corrections.add([labels.change("reject", labels.sample[rows[:5]], "first")])
    corrections.add([labels.change("accept", labels.sample[rows[:2]], "second")])
    kept = []
    for _ in range(2):
        kept.append(len(load_accepted_rows(campaign)[1]))
        jobs.undo(campaign.directory, "third")
    assert [*kept, len(load_accepted_rows(campaign)[1])] == [len(rows) - 3, len(rows) - 5, len(rows)]
    lines = (campaign.directory / "corrections.jsonl").read_text().splitlines()
    assert [json.loads(line).get("author") for line in lines] == [None, None, "third", "third"]
    with pytest.raises(RefusedError, match="no correction to undo"):
        jobs.undo(campaign.directory, "third")


def test_confirming_labels_does_not_train_again(campaign, progress_stages):
    labels, rows = load_accepted_rows(campaign)
    Labels(campaign).corrections.add([labels.change("accept", labels.sample[rows], "operator")])
    assert jobs.label(campaign.directory, progress=progress_stages).require_recording(
        "take_0"
    ).summarize_verdicts().corrected == len(rows)
    assert not progress_stages


def test_corrections_train_the_labeler(campaign):
    """A splice makes a small bump now and then. Told of some, it accepts the others."""
    take = simulate_recording(40, 2750, 200e3, 70 / 3.6, spoiled_share=0, seed=50)
    values, bumped = take.values(), take.centres[5:-5:6]
    period, depth = np.diff(take.centres).mean(), -np.quantile(values, 0.01)
    for centre in bumped:
        at = np.rint(centre + ANGLES_DEG / 360 * period).astype(int)
        values[at] += 0.13 * depth * np.exp(-(((ANGLES_DEG - 32) / 3) ** 2))
    add_recording(campaign.directory, "spliced", 10_000, {"radial": values})
    before = jobs.label(campaign.directory).require_recording("spliced")
    corrected, others = before.find_rows(bumped[::2]), before.find_rows(bumped[1::2])
    assert before.accepted[others].mean() < 0.2
    Labels(campaign).corrections.add([before.change("accept", before.sample[corrected], "operator")])
    assert jobs.label(campaign.directory).require_recording("spliced").accepted[others].mean() > 0.8


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("take_9,{at},reject,", "no recording 'take_9'"),
        ("take_0,{between},reject,", "no contact within 45°"),
        ("take_0,{at},delete,", "Write accept, reject or move"),
        ("take_0,{at},,", "Write accept, reject or move"),
        ("take_0,{at},move,", "to is empty"),
        ("take_0,{at},move,{between}", "can move by 45°"),
        ("take_0,{at},accept,", "both accepted and rejected"),
        ("take_0,soon,reject,", "sample"),
    ],
)
def test_a_table_with_a_mistake_is_refused_whole(campaign, row, cause):
    labels, rows = load_accepted_rows(campaign)
    at = labels.sample[rows[0]]
    text = f"recording,sample,action,to\ntake_0,{at},reject,\n{row.format(at=at, between=at + 900)}\n"
    with pytest.raises(RefusedError, match=f"row 3: .*{cause}"):
        jobs.correct(campaign.directory, write_table(campaign, text), "operator")
    assert not Labels(campaign).corrections.list_active()


def test_a_correction_needs_an_author(campaign):
    labels, rows = load_accepted_rows(campaign)
    with pytest.raises(RefusedError, match="who made it"):
        Labels(campaign).corrections.add([labels.change("reject", labels.sample[rows[:1]], " ")])


def test_an_edited_table_of_labels_corrects_only_the_rows_that_differ(campaign):
    path = campaign.directory.parent / "labels.csv"
    jobs.label(campaign.directory, csv=path)
    assert jobs.correct(campaign.directory, path, "operator") is None
    lines = path.read_text().splitlines()
    lines[9] = ",".join(
        cell if column != 2 else str(1 - int(cell)) for column, cell in enumerate(lines[9].split(","))
    )
    path.write_text("\n".join(lines))
    (change,) = jobs.correct(campaign.directory, path, "operator").changes
    assert change.samples == (int(lines[9].split(",")[1]),)


def test_the_command_corrects_reports_and_undoes(campaign):
    labels, rows = load_accepted_rows(campaign)
    at, out = labels.sample[rows[0]], campaign.directory.parent / "labels.csv"
    path = write_table(campaign, f"recording,sample,action,to\ntake_0,{at},move,{at + 3}\n")

    def read_csv_row():
        with out.open(encoding="utf-8") as file:
            return list(csv.DictReader(file))[rows[0]]

    done = run_tirerig(
        "label", campaign.directory, "--corrections", path, "--author", "=shift 2", "--csv", out
    )
    assert "Recorded 1 correction by =shift 2" in done.stdout
    assert done.stdout.splitlines()[2].split()[:3] == ["take_0", str(len(rows)), str(len(labels) - len(rows))]
    assert list(read_csv_row())[:5] == ["recording", "sample", "accepted", "confidence", "reason"]
    assert (read_csv_row()["sample"], read_csv_row()["corrected_by"]) == (str(at + 3), "'=shift 2")
    assert "Undid 1 correction" in run_tirerig("label", campaign.directory, "--undo", "--csv", out).stdout
    assert (read_csv_row()["sample"], read_csv_row()["accepted"], read_csv_row()["simulated"]) == (
        str(at),
        "1",
        "SIMULATED",
    )
