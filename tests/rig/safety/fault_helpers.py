"""The phases of `single_take` at which faults are injected, and the check of its files."""

import pytest

from rig.jobs.verifying import verify
from tests.rig.rigs import (
    join_event_texts,
)

PHASES = {"landing": 4.5, "speeding up": 10, "take": 19, "hold": 24, "slowing": 31}
at_each_phase = pytest.mark.parametrize("time_s", PHASES.values(), ids=PHASES)


def assert_files_verify(trial, time_s):
    """The files verify, and the take is trainable only if it ended before the trip."""
    assert {finding.condition for finding in verify(trial.campaign.directory)} == {"ok"}
    assert any(take.trainable for take in trial.takes) == (time_s > 23)
    assert trial.run.reason.split(". ")[0] in join_event_texts(trial, "alarm")
