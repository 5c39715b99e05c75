import zipfile

import pytest

from acquisition.signals import LOAD, PRESSURE, SPEED
from learning.card import AcceptedRange
from learning.compatibility import find_identity_conflict, find_range_conflicts
from learning.model_file import load_model
from tests.learning.test_model_file import CARD
from tests.support import ROOT


@pytest.mark.parametrize(
    ("tire", "sensor", "expected"),
    [("A 1", "S1", ""), ("a  1 ", "", ""), ("", "", ""), ("A 2", "S1", "tire"), ("A 1", "S2", "sensor")],
)
def test_another_identity_is_a_conflict_that_points_to_adapt(tire, sensor, expected):
    message = find_identity_conflict(CARD.model_copy(update={"tire": "A 1", "sensor": "S1"}), tire, sensor)
    assert bool(message) == bool(expected)
    assert not expected or (f"for the {expected}" in message and "tirerig adapt" in message)


def test_a_range_conflict_names_the_signal_its_value_and_the_range():
    card = CARD.model_copy(update={"accepted_ranges": {"temperature": AcceptedRange("degC", 293.15, 353.15)}})
    assert find_range_conflicts(card, {"temperature": 300, "camber": 1}) == []
    assert find_range_conflicts(card, {"temperature": 373.15}) == [
        "temperature 100 degC is outside the model's range, 20 degC to 80 degC"
    ]


def test_a_format_1_model_has_ranges_too(tmp_path):
    with zipfile.ZipFile(ROOT / "tests" / "released" / "format-1.zip") as archive:
        card = load_model(archive.extract("force.model", tmp_path)).card
    state = {"load": LOAD.to_si(300), "pressure": PRESSURE.to_si(210), "speed": SPEED.to_si(52)}
    assert [message.split()[0] for message in find_range_conflicts(card, state)] == ["pressure"]
