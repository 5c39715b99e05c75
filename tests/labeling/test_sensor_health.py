"""A loose sensor or a changed gain is detected by comparison with the same sensor's other takes."""

from functools import cache

import numpy as np
import pytest

from acquisition.recording import Recording
from benchmarks.labeling import KGF, find_contacts
from labeling.campaigns import label
from labeling.contacts import RECORD
from labeling.sensor_health import (
    CHANGED_GAIN,
    LOOSE_SENSOR,
    SignatureMeter,
    classify_signatures,
    classify_take,
    select_references,
)
from rig.capture.sensor_check import SensorCheck
from rig.simulator import simulate_recording
from tests.support import add_recording

LOOSE = ("loose-sensor@0s",)


def simulate_take(speed_kmh, load_kgf, duration_s=6, **options):
    return simulate_recording(
        duration_s, load_kgf * KGF, 200e3, speed_kmh / 3.6, channels=["radial"], **options
    )


@cache
def measure_signatures(speed_kmh, load_kgf, faults=(), surface="dry", gain=1.0):
    """Return the signature of the last window, by which time a loose sensor has fully sagged."""
    take = simulate_take(speed_kmh, load_kgf, 10 if faults else 6, faults=faults, surface=surface)
    meter = SignatureMeter()
    meter.add_contacts(np.array(find_contacts(take.values() * gain, 1 << 16), RECORD))
    return meter.get_signatures()[-1:]


def classify_takes(*signatures):
    joined = np.concatenate(signatures)
    return classify_signatures(joined, select_references(joined)).tolist()


def test_no_state_of_an_intact_sensor_is_a_fault_against_any_other():
    states = [
        measure_signatures(speed_kmh, load_kgf, surface=surface)
        for speed_kmh in (16, 50, 250)
        for load_kgf, surface in ((50, "dry"), (150, "rough"), (600, "wet"))
    ]
    for reference in states:
        assert set(classify_signatures(np.concatenate(states), reference)) == {""}


@pytest.mark.parametrize(("speed_kmh", "load_kgf"), [(30, 150), (70, 420), (140, 250)])
def test_one_intact_take_outweighs_any_number_of_loose_ones(speed_kmh, load_kgf):
    loose = measure_signatures(speed_kmh, load_kgf, LOOSE)
    assert classify_takes(loose, loose, loose, measure_signatures(50, 300)) == [*[LOOSE_SENSOR] * 3, ""]


@pytest.mark.parametrize("gain", [0.75, 1.4])
def test_without_ringing_the_minority_has_the_changed_gain(gain):
    intact = measure_signatures(50, 300)
    assert classify_takes(measure_signatures(70, 250, gain=gain), intact, intact) == [CHANGED_GAIN, "", ""]


@pytest.mark.parametrize("fault", ["dropout@0s", "arcing@0s"])
def test_glitches_in_half_of_the_revolutions_are_no_change_of_the_sensor(fault):
    meter = SignatureMeter()
    meter.add_contacts(
        np.array(find_contacts(simulate_take(70, 300, 60, faults=[fault]).values(), 1 << 16), RECORD)
    )
    assert set(classify_take(meter.get_signatures(), measure_signatures(50, 300))) == {""}


def test_loose_takes_are_rejected_and_do_not_train_the_labeler(campaign, labeled):
    for index, (speed_kmh, load_kgf) in enumerate([(40, 200), (55, 280), (70, 380)]):
        take = simulate_take(speed_kmh, load_kgf, 15, faults=LOOSE, seed=50 + index)
        take.save(campaign.directory, f"loose_{index}")
    labels = label(campaign)
    loose = [labels.require_recording(f"loose_{index}") for index in range(3)]
    assert np.concatenate([take.accepted for take in loose]).mean() <= 0.05
    assert {next(iter(take.summarize_verdicts().reasons)) for take in loose} == {LOOSE_SENSOR}
    assert labels.index.labeler == labeled[0].index.labeler
    assert labels.summarize_recordings()[:6] == labeled[0].summarize_recordings()


def test_contacts_before_the_sensor_came_loose_are_kept(campaign):
    simulate_take(70, 280, 20, faults=["loose-sensor@12s"], spoiled_share=0, seed=60).save(
        campaign.directory, "late"
    )
    take = label(campaign).require_recording("late")
    assert take.accepted[(take.sample > 1000) & (take.sample < 80_000)].all()
    assert not take.accepted[take.sample > 125_000].any()


def test_a_take_is_compared_only_with_those_of_its_own_sensor(campaign):
    signals = {"radial": 0.7 * simulate_take(70, 280, seed=61).values()}
    add_recording(campaign.directory, "same", 10_000, signals, role="check")
    add_recording(campaign.directory, "other", 10_000, signals, role="check", sensor="SN 2")
    labels = label(campaign)
    assert next(iter(labels.require_recording("same").summarize_verdicts().reasons)) == CHANGED_GAIN
    assert CHANGED_GAIN not in labels.require_recording("other").summarize_verdicts().reasons


def test_a_take_is_not_its_own_reference(campaign):
    """The allowance for its shorter contact lets it agree with the takes at high loads."""
    add_recording(
        campaign.directory, "light", 10_000, {"radial": 0.78 * simulate_take(70, 150, seed=62).values()}
    )
    assert not label(campaign).require_recording("light").accepted.any()


def test_a_repaired_sensor_passes_the_live_check_against_its_loose_past():
    check, recording = SensorCheck([]), Recording("take", ())
    loose, intact = measure_signatures(70, 420, LOOSE), measure_signatures(50, 300)
    faults = [check.check_take(recording, take, is_clean=True)[0] for take in (loose, loose, intact, loose)]
    assert [bool(fault) for fault in faults] == [False, False, False, True]
