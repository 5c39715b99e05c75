import math
import pickle
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from acquisition.campaign import Campaign
from estimation import spans
from estimation.force import stream
from estimation.replay import replay_recordings
from estimation.spans import Span, join_spans, replay_span
from tests.estimation.force.simulation import WITH_LOAD_CELL, select_ok, simulate_take

RATE_HZ = 10_000


def save_take(directory, duration_s, **options):
    take = simulate_take(duration_s, lambda t: 300 + 90 * np.sin(t / 4), speed_kmh=70, **options)
    take.save(directory, "long")
    return Campaign(directory)


@pytest.fixture(scope="module")
def faulty_campaign(tmp_path_factory):
    return save_take(tmp_path_factory.mktemp("spans"), 20, faults=["railed-lead@9s+2s"], spoiled_share=0.1)


def replay_in_spans(campaign, model, boundaries_s, block_samples=20_000):
    """Check that the spans give the estimates of one stream. Return how many were replayed again."""
    replay, recordings = partial(replay_span, campaign, model, block_samples), campaign.list_recordings()
    boundaries = [-math.inf, *(RATE_HZ * boundary_s for boundary_s in boundaries_s), math.inf]
    plan, repeated = [Span(recordings, *ends) for ends in pairwise(boundaries)], []

    def replay_again(span, preceding):
        repeated.append(span)
        return replay(span, pickle.loads(pickle.dumps(preceding)))

    expected = replay(Span(recordings)).estimates
    assert len(select_ok(expected)) > 100
    assert repr(list(join_spans(plan, map(replay, plan), replay_again))) == repr(expected)
    return len(repeated)


def test_a_span_that_skips_and_warms_up_reaches_the_state_of_a_single_stream(model, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "_WARM_UP_TURN_COUNT", 1100)  # at 40 km/h, which is 1900 at 70
    assert replay_in_spans(save_take(tmp_path, 230, channels=WITH_LOAD_CELL), model, [226]) == 0


def test_a_span_whose_warm_up_is_too_short_is_replayed_again(model, faulty_campaign, monkeypatch):
    monkeypatch.setattr(stream, "_WARM_UP_TURN_COUNT", 5)
    assert replay_in_spans(faulty_campaign, model, [6, 10, 16]) == 3


def test_spans_without_a_block_add_no_estimate(model, faulty_campaign):
    replay_in_spans(faulty_campaign, model, [1, 2, 17], block_samples=150_000)


def test_a_long_signal_is_estimated_by_worker_processes(model, faulty_campaign, monkeypatch):
    expected = repr(list(replay_recordings(faulty_campaign, model)))
    monkeypatch.setattr(spans, "_MIN_SPLIT_S", 10)
    monkeypatch.setattr(stream, "_WARM_UP_TURN_COUNT", 5)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    counts = []
    actual = replay_recordings(faulty_campaign, model, progress=lambda _, *count: counts.append(count))
    assert repr(list(actual)) == expected
    assert counts == [(0, 2), (1, 2), (2, 2)]
