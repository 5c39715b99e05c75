import pytest

from acquisition.blocks import Conditions
from acquisition.recording import Recording
from estimation.maneuver.targets import Target


def make_recordings(*speeds_kmh, **metadata):
    return [
        Recording("r", (), conditions=Conditions(speed_m_s=speed and speed / 3.6), **metadata)
        for speed in speeds_kmh
    ]


@pytest.mark.parametrize(
    ("speeds", "edges", "classes"),
    [
        ([30, 30, 50, 50, None], "", ["30 km/h", "30 km/h", "50 km/h", "50 km/h", ""]),
        ([29, 31, 60, 60, 89, 91], "", ["29 to 31 km/h"] * 2 + ["60 km/h"] * 2 + ["89 to 91 km/h"] * 2),
        ([10, 20, 30, 40, 50, 60], "", ["10 to 20 km/h"] * 2 + ["30 to 40 km/h"] * 2 + ["50 to 60 km/h"] * 2),
        ([10, 11, 12, 13, 14, 90], "", ["10 to 11 km/h"] * 2 + ["12 to 13 km/h"] * 2 + ["14 to 90 km/h"] * 2),
        ([10, 45, 70], "60 km/h; 40km/h", ["below 40 km/h", "40 to 60 km/h", "from 60 km/h"]),
    ],
)
def test_a_condition_is_divided_into_classes(speeds, edges, classes):
    recordings = make_recordings(*speeds)
    assert list(map(Target.from_recordings(recordings, "Speed", edges).get_class, recordings)) == classes


def test_a_tag_comes_before_the_condition_of_its_name():
    recordings = make_recordings(30, 50, tags={"Speed": "slow"})
    assert Target.from_recordings(recordings, "speed").get_class(recordings[1]) == "slow"


def test_any_stated_signal_is_a_target():
    recordings = [
        Recording("r", (), conditions=Conditions(signals={"temperature": 273.15 + celsius}))
        for celsius in (20, 60)
    ]
    target = Target.from_recordings(recordings, "temperature", "104 °F")
    assert list(map(target.get_class, recordings)) == ["below 40 degC", "from 40 degC"]
