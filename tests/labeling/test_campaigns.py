import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from acquisition import parallel
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.recording import Channel
from benchmarks.labeling import KGF, find_contacts, score_labels, simulate_campaign
from labeling.campaigns import label
from labeling.channels import select_radial_channels
from labeling.labeler import NEW_SPEED, NOISE_BURST, SPIKE, WRONG_DEPTH, WRONG_SHAPE, Labeler
from labeling.labels import Labels
from labeling.segments import ANGLES_DEG
from labeling.training_selection import update_labeler
from learning.model_file import Model
from rig.cli import app
from rig.simulator import Tire, simulate_recording
from tests.support import ROOT, add_recording


def get_accepted_samples(labels):
    return {take.recording.name: take.sample[take.accepted] for take in labels}


def simulate_take(kmh=55, kgf=220, seconds=8, **options):
    return simulate_recording(seconds, kgf * KGF, 210e3, kmh / 3.6, seed=99, spoiled_share=0.1, **options)


def test_clean_contacts_are_kept_and_spoiled_ones_are_not(labeled):
    kept, due, bad, _ = score_labels(get_accepted_samples(labeled[0]), labeled[1])
    assert due > 500
    assert kept >= 0.998 * due
    assert bad == 0


def test_contacts_are_classified_on_a_small_inverted_tire_at_250_kmh_with_60_hz_hum(tmp_path):
    tire = Tire(diameter_m=0.58, polarity=-1)
    truth = simulate_campaign(tmp_path, tire, (90, 250), (200, 400), {"mains_hz": 60}, seconds=8)
    kept, due, bad, _ = score_labels(get_accepted_samples(label(Campaign(tmp_path))), truth)
    assert kept >= 0.998 * due
    assert bad <= 2  # of 737 accepted; the labeler's seeds 0 to 3 give 2, 1, 2 and 3


def test_the_labeler_judges_a_state_it_never_saw(labeled):
    take = simulate_take(seconds=30)
    contacts = find_contacts(take.values(), 200)
    verdicts = labeled[0].labeler.classify_contacts(contacts)
    samples = np.array(
        [contact.sample for contact, verdict in zip(contacts, verdicts, strict=True) if verdict.accepted]
    )
    kept, due, bad, _ = score_labels({"": samples}, {"": (take.centres, take.spoiled)})
    assert (kept, bad) == (due, 0)


def test_live_verdicts_are_the_stored_ones(labeled):
    labels = labeled[0].require_recording("take_3")
    with labeled[0].campaign.open_recording(labels.recording) as reader:
        contacts = find_contacts(reader.read_values(["radial"])[0], 200)
    embedded = Labeler.from_model(
        Model(labeled[0].model.card, labeled[0].labeler.graphs, labeled[0].labeler.arrays)
    )
    live = [pickle.loads(pickle.dumps(embedded)).classify_contacts(contacts[:1])[0]]
    live += [embedded.classify_contacts([contact])[0] for contact in contacts[1:]]
    assert [verdict.confidence for verdict in live][1:-1] == labels.confidence.tolist()[1:-1]
    assert [verdict.reason for verdict in live][1:-1] == labels.reason.tolist()[1:-1]


@pytest.mark.parametrize(
    ("reason", "gain", "fault"),
    [
        (SPIKE, 1, 2.0 * (abs(ANGLES_DEG - 30) < 0.3)),
        (NOISE_BURST, 1, np.random.default_rng(0).normal(0, 0.5, 251) * (abs(ANGLES_DEG - 25) < 10)),
        (WRONG_SHAPE, 1, -np.exp(-(((ANGLES_DEG - 28) / 5) ** 2))),
        (WRONG_DEPTH, 1.7, 0.0),
    ],
)
def test_a_rejection_names_its_reason_and_attention_lies_on_the_segment(labeled, reason, gain, fault):
    labels = labeled[0].require_recording("take_4")
    contact = labels.contacts(np.flatnonzero(labels.accepted)[:1])
    contact["segment"] = (contact["segment"] + fault * contact["depth"]) * gain
    contact["depth"] *= gain
    (verdict,) = labeled[0].labeler.classify_contacts(contact)
    assert (verdict.accepted, verdict.reason) == (False, reason)
    assert verdict.confidence < 0.1
    assert labeled[0].compute_attention(contact).mean() == pytest.approx(1, abs=0.5)


def test_there_is_a_confusion_matrix_and_attention_maps(labeled):
    scores = labeled[0].model.card.scores
    assert scores["clean contacts accepted"] > 50 > 2 > scores["clean contacts rejected"]
    assert scores["spoiled copies rejected"] > 20 * scores["spoiled copies accepted"]
    for name in ("attention.png", "confusion.png"):
        assert (labeled[0].directory / name).read_bytes().startswith(b"\x89PNG")


def test_a_seed_repeats_the_labeler_and_another_changes_it(campaign, labeled):
    other = label(campaign, seed=1).index.labeler
    assert other != labeled[0].index.labeler
    assert label(campaign).index.labeler == other
    assert label(campaign, seed=0).index.labeler == labeled[0].index.labeler
    assert len(list((campaign.directory / "labels").glob("*.npy"))) == 6


def test_labeling_again_does_only_the_new_work(campaign, progress_stages):
    label(campaign, progress=progress_stages)
    assert not progress_stages
    simulate_take().save(campaign.directory, "new")
    assert label(campaign, progress=progress_stages).require_recording("new").summarize_verdicts().kept > 45
    assert progress_stages == {"Finding contacts": 1, "Trying the labeler": 1, "Judging contacts": 1}


def test_that_needs_no_torch(campaign):
    simulate_take().save(campaign.directory, "new")
    code = "import sys; from rig.jobs.labels import label; label(sys.argv[1]); print('torch' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code, campaign.directory], capture_output=True, text=True, cwd=ROOT
    )
    assert done.stdout.strip() == "False"


def test_a_take_that_the_labeler_misclassifies_trains_it_but_a_check_never_does(campaign, progress_stages):
    take = simulate_take(tire=Tire(diameter_m=1.0, contact_length_m=0.25))
    take.save(campaign.directory, "check", role="check", tire="large")
    assert label(campaign, progress=progress_stages).require_recording("check").summarize_verdicts().kept == 0
    assert "Training the labeler" not in progress_stages
    take.save(campaign.directory, "take", tire="large")
    labels = label(campaign)
    assert labels.require_recording("check").summarize_verdicts().kept > 25
    assert "check" not in labels.model.card.recordings


def test_a_contact_at_a_speed_that_was_not_trained_is_not_called_a_fault(labeled):
    verdicts = labeled[0].labeler.classify_contacts(
        find_contacts(simulate_take(kmh=14, seconds=10).values(), 1000)
    )
    assert NEW_SPEED in {verdict.reason for verdict in verdicts}
    assert not {verdict.reason for verdict in verdicts} & {SPIKE, NOISE_BURST, WRONG_SHAPE, WRONG_DEPTH}


def test_a_cluster_gives_the_same_labels(campaign, labeled):
    distributed = pytest.importorskip("distributed")
    shutil.rmtree(campaign.directory / "labels")
    cluster = distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, parallel.scheduler(cluster.scheduler_address):
        labels = label(campaign)
    for there, here in zip(labels, labeled[0], strict=True):
        assert there.centre.tolist() == here.centre.tolist()
        assert there.confidence.tolist() == here.confidence.tolist()


def test_damaged_or_missing_files_are_made_again(campaign, labeled):
    labels = Labels(campaign)
    labels.sources["take_0"].contacts_path.unlink()
    labels.sources["take_1"].verdicts_path(labels.index.labeler).write_bytes(b"torn")
    cut = labels.sources["take_2"].contacts_path
    cut.write_bytes(cut.read_bytes()[:5000])
    assert [summary.recording for summary in Labels(campaign).summarize_recordings()] == [
        "take_3",
        "take_4",
        "take_5",
    ]
    assert label(campaign).summarize_recordings() == labeled[0].summarize_recordings()


def test_the_stream_gives_accepted_contacts_with_the_revolution_before_them(labeled):
    labels, samples = labeled[0].require_recording("take_0"), []
    for history, contacts in labels.stream_accepted():
        samples += [contact.sample for contact in contacts]
        assert all(history.start <= max(contact.centre - contact.period, 0) for contact in contacts)
    assert samples == labels.sample[labels.accepted].tolist()


def test_one_second_with_half_its_contacts_spoiled_is_enough(tmp_path):
    take = simulate_recording(1, speed_m_s=50 / 3.6, spoiled_share=0, seed=1)
    values, centres = take.values(), take.centres[(take.centres > 400) & (take.centres < 9600)].astype(int)
    for number, centre in enumerate(centres[::2]):
        values[centre - 50 + 40 * number :][:25] += 0.8 * take.values().min()
    add_recording(tmp_path, "short", 10_000, {"radial": values})
    labels = label(Campaign(tmp_path)).require_recording("short")
    assert labels.accepted[labels.find_rows(centres)].tolist() == [bool(n % 2) for n in range(len(centres))]


def test_noise_gives_no_contact_and_no_labeler(tmp_path):
    add_recording(tmp_path, "noise", 10_000, {"z": np.random.default_rng(0).normal(size=50_000)})
    labels = label(Campaign(tmp_path))
    assert (len(labels.require_recording("noise")), labels.labeler) == (0, None)


def test_a_sensor_that_always_clips_keeps_nothing(tmp_path):
    simulate_take(kmh=330, seconds=1).save(tmp_path, "fast")
    summary = label(Campaign(tmp_path)).require_recording("fast").summarize_verdicts()
    assert summary.kept == 0
    assert next(iter(summary.reasons)) == "clipped"


@pytest.mark.parametrize(
    ("columns", "named", "chosen"),
    [
        ({"a": "lateral", Channel("b", role="radial"): "lateral"}, None, "b"),
        ({"a": "lateral"}, None, "a"),
        ({"a": "lateral", "Z Radial": "lateral"}, None, "Z Radial"),
        ({"x": "circumferential", "y": "lateral", "z": "radial"}, None, "z"),
        ({"a": "radial", "b": "radial"}, "b", "b"),
        ({"a": "radial", "b": "radial"}, None, "--channel, from: a, b"),
        ({"a": "lateral", "b": "load_cell"}, None, "--channel, from: a, b"),
        ({Channel("a", role="load"): "load_cell"}, None, "--channel, from: a"),
        ({"radial": "radial"}, "radail", "Did you mean 'radial'"),
    ],
)
def test_the_channel_is_the_evident_one_or_it_must_be_named(tmp_path, columns, named, chosen):
    take = simulate_take(seconds=2)
    recording = add_recording(
        tmp_path, "one", 10_000, {name: take.values(source) for name, source in columns.items()}
    )
    arguments = Campaign(tmp_path), [recording], named, {}
    if "--" in chosen or "mean" in chosen:
        with pytest.raises(RefusedError, match=chosen):
            select_radial_channels(*arguments)
    else:
        assert select_radial_channels(*arguments) == {"one": chosen}


def test_a_named_channel_is_remembered_unless_it_gave_nothing(tmp_path):
    take = simulate_take(seconds=1)
    columns = {"a": take.values(), "b": take.values(), "c": take.values("lateral")}
    add_recording(tmp_path, "first", 10_000, columns)
    label(Campaign(tmp_path), "c")
    with pytest.raises(RefusedError, match="--channel"):
        label(Campaign(tmp_path))
    label(Campaign(tmp_path), "b")
    add_recording(tmp_path, "second", 10_000, columns)
    assert label(Campaign(tmp_path)).index.channels == {"first": "b", "second": "b"}


def test_a_wrong_channel_is_refused_and_leaves_the_labels(campaign):
    simulate_take().save(campaign.directory, "triaxial")
    summaries = label(campaign).summarize_recordings()
    paths = set((campaign.directory / "labels").iterdir())
    with pytest.raises(RefusedError, match="'lateral' has 0 ground contacts"):
        label(campaign, "lateral")
    assert Labels(campaign).summarize_recordings() == summaries
    assert set((campaign.directory / "labels").iterdir()) == paths


def test_a_recording_added_during_labeling_is_reported_as_such(campaign, monkeypatch):
    def record_then_train(*arguments):
        simulate_take(seconds=2).save(campaign.directory, "newest")
        return update_labeler(*arguments)

    monkeypatch.setattr("labeling.campaigns.update_labeler", record_then_train)
    output = CliRunner().invoke(app, ["label", str(campaign.directory)]).stdout
    assert "label again later: newest" in output
    assert "radial channel" not in output
