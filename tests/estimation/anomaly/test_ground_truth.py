from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from acquisition.campaign import Campaign
from acquisition.recording import Gap, Recording, RecordingEvent, Track
from acquisition.tdms.reader import RecordingReader
from estimation.anomaly.ground_truth import DetectionScorer, GroundTruth, find_plain_label, read_ground_truths
from estimation.classes.annotations import Annotation
from estimation.interface import ClassEstimate
from tests.support import add_recording


def test_obstacle_time_includes_earlier_gaps(tmp_path):
    recording = add_recording(tmp_path, "log", 10, {"az": np.zeros(100)}, simulated=True)
    gapped = replace(recording, tracks=(replace(recording.tracks[0], gaps=(Gap(20, 5.0),)),))
    campaign = Campaign(tmp_path)
    with patch.object(
        RecordingReader, "read_events", return_value=[RecordingEvent.for_obstacle(50, "cleat")]
    ):
        [truth] = read_ground_truths(campaign, [gapped], "")
    assert truth.events == (Annotation("cleat", 10.0, None),)


def test_a_second_row_for_one_event_and_an_unknown_are_false_alarms():
    scorer, hour = DetectionScorer("plain", 1.0), Recording("log", (Track("", 1.0, (), 3601),))
    rows = [
        ClassEstimate(0, 0, label, 0.9, time_s, "")
        for time_s, label in [(5, "a"), (5.8, "a"), (90, "unknown")]
    ]
    scorer.add_recording(GroundTruth(hour, events=(Annotation("a", 5.1, None),)), rows, is_clip=False)
    assert (scorer.compute_scores()["found_and_named"], scorer.compute_scores()["false_alarms_per_hour"]) == (
        1,
        2,
    )


@pytest.mark.parametrize(
    ("labels", "named", "expected"),
    [
        (["Regular road", "pothole"], "", "Regular road"),
        (["smooth hump", "pothole"], "", ""),
        (["Gut", "Schlagloch"], "gut", "Gut"),
    ],
)
def test_plain_road_is_known_by_its_name_or_is_named(labels, named, expected):
    assert find_plain_label([GroundTruth(Recording("", ()), label) for label in labels], named) == expected
