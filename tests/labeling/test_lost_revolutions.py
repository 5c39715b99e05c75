"""Every revolution that was due has a row, with the reason for which no contact was found."""

import numpy as np
import pytest

from labeling.campaigns import label
from labeling.contacts import FLAT, MAINS_HUM
from rig.simulator import simulate_recording
from tests.support import add_recording


def assert_each_revolution_has_a_row(labels, take):
    period = np.diff(take.centres).max()
    centres = take.centres[(take.centres > period / 4) & (take.centres < take.counts.shape[1] - period / 4)]
    assert len(centres) <= len(labels) <= len(take.centres)
    assert abs(labels.sample[:, None] - centres).min(axis=0).max() < period * 10 / 360


@pytest.mark.parametrize("is_speed_known", [True, False])
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("flat-lead@0s+4s", FLAT),
        ("railed-lead@3s+4s", FLAT),
        ("flat-lead@6s", FLAT),
        ("floating-lead@3s+4s", MAINS_HUM),
    ],
)
def test_revolutions_lost_at_the_start_middle_or_end(campaign, fault, reason, is_speed_known):
    take = simulate_recording(10, speed_m_s=55 / 3.6, channels=["radial"], faults=[fault], seed=70)
    if is_speed_known:
        take.save(campaign.directory, "faulty", role="check")
    else:
        add_recording(campaign.directory, "faulty", 10_000, {"radial": take.values()}, role="check")
    labels = label(campaign).require_recording("faulty")
    assert_each_revolution_has_a_row(labels, take)
    assert labels.summarize_verdicts().reasons[reason] >= 22
    streamed = [contact.sample for _, contacts in labels.stream_accepted() for contact in contacts]
    assert streamed == labels.sample[labels.accepted].tolist()


def test_a_take_without_any_contact_gets_its_rows_from_the_other_takes_circumference(campaign):
    take = simulate_recording(10, channels=["radial"], faults=["flat-lead@0s"], seed=71)
    take.save(campaign.directory, "flat")
    summary = label(campaign).require_recording("flat").summarize_verdicts()
    assert summary.kept == 0
    assert summary.reasons == {FLAT: pytest.approx(len(take.centres), abs=1)}


@pytest.mark.parametrize("is_speed_known", [True, False])
def test_no_revolution_is_due_while_the_tire_stands_still(campaign, is_speed_known):
    take = simulate_recording(
        14, speed_m_s=lambda time_s: np.clip(8 - time_s, 0, 5) * 3, channels=["radial"], seed=72
    )
    if is_speed_known:
        take.save(campaign.directory, "stop", role="transition")
    else:
        add_recording(campaign.directory, "stop", 10_000, {"radial": take.values()}, role="transition")
    assert np.count_nonzero(label(campaign).require_recording("stop").sample > 80_000) <= 4
