import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from estimation.force import alignment, terms
from estimation.force.estimator import build_paper_inputs
from estimation.force.layers import LSTM, MGU, BiGRU
from estimation.force.loss import compute_combined_loss
from estimation.force.published import PublishedNetwork
from estimation.force.revolutions import Revolutions, remove_hum
from estimation.force.scores import compute_scores
from labeling.segments import ANGLES_DEG
from learning.export import network_to_onnx
from learning.loop import Schedule, fit_network
from learning.model_file import open_session
from rig.jobs import models
from tests.estimation.force.simulation import (
    compute_errors_kgf,
    get_true_kgf,
    simulate_take,
    stream_estimates,
)


def make_revolutions(segments, quiet_arcs, period_s):
    ones = np.ones(len(segments))
    return Revolutions(
        segments[:, None], quiet_arcs[:, None], period_s * ones, 2e5 * ones, ones, ones[:, None]
    )


def make_dips(half_widths, centre=0.0):
    beyond = abs(np.arange(251) - 125 - centre) - np.asarray(half_widths)[:, None]
    return (np.tanh(beyond / 4) - 1) / 2


@given(st.floats(12, 40), st.floats(-2, 2), st.floats(1e-4, 1e4))
def test_alignment_finds_the_edges_without_ripple_and_leaves_one_outline(half_width, centre, scale):
    segments = make_dips([half_width], centre) * scale
    measured = alignment.measure_dips(segments)
    outline, depth = alignment.align_segments(segments[:, None], measured, 20)
    assert measured.centre[0] == pytest.approx(centre, abs=0.003)
    assert measured.half_width[0] == pytest.approx(half_width, abs=0.15)
    assert depth[0] == pytest.approx(scale, rel=0.04)
    assert abs(outline - make_dips([20])).max() < 0.1


def test_hum_is_carried_over_from_the_quiet_arc_and_removed():
    def compute_hum(time_s):
        return 0.3 + np.sin(2 * np.pi * 60 * time_s + 1)

    period_s = 0.2
    quiet = (
        compute_hum(period_s * (np.linspace(-0.75, -0.25, 6400, endpoint=False)))
        .reshape(1, 64, -1)
        .mean(axis=2)
    )
    segment = make_dips([20]) + compute_hum(ANGLES_DEG / 360 * period_s)
    revolutions = make_revolutions(segment, quiet, period_s)
    assert abs(remove_hum(revolutions, 60) - make_dips([20])).max() < 0.02


def test_three_loads_at_one_speed_and_pressure_get_a_parabola_and_no_more():
    states = np.repeat([[-1.0, 0, 0], [0.2, 0, 0], [1, 0, 0]], 50, axis=0)
    states += np.random.default_rng(0).normal(0, 0.01, states.shape)
    assert terms.select_powers(states).tolist() == [[0, 0, 0], [1, 0, 0], [2, 0, 0]]


@pytest.mark.parametrize(
    ("error", "penalty"), [(0.0, 0), (3.0, 0), (10.0, 0.02 * 2 * 50**2), (-300.0, 0.04 * 89_950**2)]
)
def test_the_loss_is_the_papers_and_penalises_only_an_mse_above_50(error, penalty):
    expected = abs(error) ** 1.5 + 0.1 * math.log(math.cosh(error)) + penalty
    assert compute_combined_loss(torch.tensor([200 + error]), torch.tensor([200.0])) == pytest.approx(
        expected, 1e-4, 1e-6
    )


def test_the_scores_are_the_papers():
    scores = compute_scores(np.array([101.0, 297.0]), np.array([100.0, 300.0]))
    assert list(scores.values()) == pytest.approx([2, 5**0.5, 5**0.5 / 2, 1 - 5 / 100**2, -1, 3])


def test_the_mgu_follows_its_equations_in_torch_and_in_onnx():
    torch.manual_seed(0)
    unit, sequence = MGU(3, 5), torch.randn(4, 7, 3)
    state = torch.zeros(4, 5)
    for step in sequence.unbind(1):
        to_gate, to_candidate = unit.from_input(step).chunk(2, dim=1)
        forget = torch.sigmoid(to_gate + unit.gate(state))
        state = (1 - forget) * state + forget * torch.tanh(to_candidate + unit.candidate(forget * state))
    session = open_session(network_to_onnx(unit, {"x": sequence[:2]}, ["y"]))
    assert torch.allclose(unit(sequence)[:, -1], state, atol=1e-6)
    assert np.allclose(session.run(None, {"x": sequence.numpy()})[0][:, -1], state.detach(), atol=1e-5)


@pytest.mark.parametrize("layer_type", [LSTM, BiGRU])
def test_an_exported_layer_has_its_own_weights_and_gives_torchs_result_for_any_batch(layer_type):
    for seed in range(2):
        torch.manual_seed(seed)
        layer, sequence = layer_type(3, 5), torch.randn(4, 7, 3)
        graph = network_to_onnx(layer, {"x": sequence[:2]}, ["y"])
        assert b"layers.py" not in graph
        for rows in (sequence, sequence[:1]):
            actual = open_session(graph).run(None, {"x": rows.numpy()})[0]
            assert np.allclose(actual, layer(rows).detach(), atol=1e-5)


def test_the_papers_window_is_25_ms_filtered_at_350_hz():
    time_s = ANGLES_DEG / 360 * 0.25
    tones = np.sin(2 * np.pi * np.array([[100], [350], [1000]]) * time_s)
    window = build_paper_inputs(make_revolutions(tones, tones, 0.25))["window"]
    assert window[0] == pytest.approx(np.sin(2 * np.pi * 100 * (np.arange(251) - 125) / 1e4), abs=0.01)
    assert abs(window).max(axis=1) == pytest.approx([1, 0.5, 0], abs=0.03)


def test_the_full_size_network_has_the_published_shape_and_learns():
    torch.manual_seed(0)
    window = torch.tensor(make_dips([30, 70]), dtype=torch.float32)
    tensors = window, torch.tensor([[4.0, 2e5], [9.0, 2.2e5]]), torch.tensor([[150.0], [420.0]])
    network = PublishedNetwork("rfadnn-paper", *tensors)
    assert sum(parameter.numel() for parameter in network.parameters()) == pytest.approx(14.9e6, abs=0.05e6)
    assert [layer.weight.shape for layer in network.dense[::2]] == [
        (128, 87_097),
        (32, 128),
        (16, 32),
        (4, 16),
    ]

    def compute_loss(window, conditions, load_kgf):
        return compute_combined_loss(network(window, conditions)[0], load_kgf)

    before = compute_loss(*tensors).item()
    fit_network(network, compute_loss, tensors, Schedule(epochs=6, batch_size=2, learning_rate=3e-4))
    assert compute_loss(*tensors).item() < before / 4


@pytest.mark.parametrize(("method", "max_kgf"), [("linear", 1), ("contact-length", 2)])
def test_the_classical_methods_estimate(small_campaign, tmp_path, method, max_kgf):
    model = models.train("force", small_campaign, tmp_path / "m", method=method)
    take = simulate_take(4, 270)
    assert abs(compute_errors_kgf(take, stream_estimates(model, take))).mean() < max_kgf


@pytest.mark.parametrize("method", ["forest", "lstm", "cnn-bigru", "dilated-cnn"])
def test_a_comparison_method_is_withheld_where_it_is_far_off(small_campaign, tmp_path, method):
    settings = {"epochs": "1", "trees": "10"}
    model = models.train("force", small_campaign, tmp_path / "m", method=method, settings=settings)
    take = simulate_take(4, lambda t: 160 + 60 * t)
    estimates = stream_estimates(model, take)
    refused = [estimate for estimate in estimates if estimate.status == "methods disagree"]
    assert abs([estimate.scored_kgf for estimate in refused] - get_true_kgf(take, refused)).max() > 10
    assert (abs(compute_errors_kgf(take, estimates)) < 8).all()


def test_the_papers_method_resumes_from_its_checkpoint(small_campaign, tmp_path):
    def train_counting_steps(minutes_or_epochs):
        steps = []

        def count_step(stage, done, total):
            steps.extend([done] * stage.startswith("Validating"))

        settings = {"trees": "5"} | minutes_or_epochs
        return steps, models.train(
            "force",
            small_campaign,
            tmp_path / "m",
            method="rfadnn-paper",
            settings=settings,
            progress=count_step,
        )

    assert train_counting_steps({"minutes": "0.001"})[0] == [1]
    steps, model = train_counting_steps({"epochs": "1"})
    assert steps == []
    forces_kgf = [estimate.scored_kgf for estimate in stream_estimates(model, simulate_take(1, 240))]
    assert 149 < np.nanmin(forces_kgf) <= np.nanmax(forces_kgf) < 425
