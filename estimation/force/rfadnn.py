"""The default method: the paper's blocks in its order, sized for a CPU, correcting the linear model."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.ensemble import RandomForestRegressor
from torch import Tensor, nn

from acquisition.progress import Progress
from estimation.force import onnx_names
from estimation.force.calibration import average_by_group
from estimation.force.estimator import build_default_inputs
from estimation.force.gated_filters import GATE_COUNT, FilterBank, fit_filter_bank
from estimation.force.layers import LSTM, MGU, Attention, build_dense_layers
from estimation.force.linear_fit import LinearFit
from estimation.force.loss import compute_combined_loss
from estimation.force.recipe import Recipe
from estimation.force.training_set import TrainingSet
from labeling.segments import POINT_COUNT
from learning.adamw import AdamW
from learning.export import estimator_to_onnx, export_template, fill_template
from learning.loop import Schedule, fit_network, limit_to_single_thread

BLOCKS = ("tcn", "mgu", "lstm", "attention", "filters", "forest")

_EPOCHS, _TREE_COUNT = 10, 40
_STEP_COUNT, _CHANNEL_COUNT, _POOLED_COUNT, _FEATURE_COUNT = 12, 16, 6, 4
_STATE_JITTER = torch.tensor([0.15, 0.5, 0.2, 0])  # SDs that fill the gaps between a campaign's levels
_MAX_FOREST_ROW_COUNT = 20_000


class Rfadnn(nn.Module):
    """Predicts the linear model's error, in its standard deviations, from the normalized residual."""

    def __init__(self, filter_bank: FilterBank, omitted_blocks: Collection[str] = ()) -> None:
        super().__init__()
        self.omitted_blocks = frozenset(omitted_blocks)
        self.axis_count = filter_bank.weights.shape[1] // POINT_COUNT
        self.tcn = nn.Sequential(
            nn.Conv1d(self.axis_count, _CHANNEL_COUNT, 9, stride=5),
            nn.ReLU(),
            nn.Conv1d(_CHANNEL_COUNT, _CHANNEL_COUNT, 3, stride=2),
            nn.ReLU(),
            nn.Conv1d(_CHANNEL_COUNT, _CHANNEL_COUNT, 3, stride=2, padding=1),
        )
        if "tcn" in omitted_blocks:
            self.tcn = nn.Sequential(nn.Conv1d(self.axis_count, _CHANNEL_COUNT, 20, stride=21))
        self.mgu = MGU(_CHANNEL_COUNT, _CHANNEL_COUNT)
        self.lstm = LSTM(_CHANNEL_COUNT, _CHANNEL_COUNT)
        self.attention = Attention(_STEP_COUNT, _CHANNEL_COUNT, head_count=2, key_size=8)
        self.pool = nn.Linear(_STEP_COUNT * _CHANNEL_COUNT, _POOLED_COUNT)
        weights, gate_means, gate_scales = (torch.tensor(array, dtype=torch.float32) for array in filter_bank)
        self.filters = nn.Buffer(weights.T * gate_scales * ("filters" not in omitted_blocks))
        self.gate_means = nn.Buffer(gate_means)
        self.dense = build_dense_layers(_POOLED_COUNT + GATE_COUNT + 4, 32, 16, _FEATURE_COUNT)
        self.output = nn.Linear(_FEATURE_COUNT, 1, bias=False)
        for parameter in self.dense[-1].parameters():
            nn.init.zeros_(parameter)  # Training then starts from the filter bank's result.

    def forward(self, residual: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the correction, the forest's features, and the attention on each step."""
        sequence = self.tcn(residual.view(-1, self.axis_count, POINT_COUNT)).transpose(1, 2)
        if "mgu" not in self.omitted_blocks:
            sequence = sequence + self.mgu(sequence)
        if "lstm" not in self.omitted_blocks:
            sequence = sequence + self.lstm(sequence)
        attended, attention = self.attention(sequence)
        if "attention" not in self.omitted_blocks:
            sequence = sequence + attended
        width_and_speed = conditions[:, :3:2]
        gates = nn.functional.pad(
            torch.cat([width_and_speed, width_and_speed.square()], dim=1), (1, 0), value=1
        )
        gated = (torch.cat([residual, conditions[:, 3:]], dim=1) @ self.filters) * (gates - self.gate_means)
        features = self.dense(torch.cat([self.pool(sequence.flatten(1)), gated, conditions], dim=1))
        correction = self.output(features) + gated.sum(dim=1, keepdim=True)
        return correction, torch.cat([features, conditions], dim=1), attention.mean(dim=(1, 2))

    @property
    def template_path(self) -> Path:
        """The stored result of `export_template` for a network without omitted blocks."""
        return Path(__file__).with_name(f"rfadnn-{self.axis_count}.onnx")

    def export_template(self) -> bytes:
        inputs = {
            onnx_names.RESIDUAL: torch.zeros(2, self.axis_count * POINT_COUNT),
            onnx_names.CONDITIONS: torch.zeros(2, 4),
        }
        return export_template(self, inputs, [onnx_names.OUTPUT, onnx_names.FEATURES, onnx_names.ATTENTION])


def fit_rfadnn(
    data: TrainingSet, linear_fit: LinearFit, recipe: Recipe, stage: str, progress: Progress
) -> dict[str, bytes]:
    """Fit the network and the forest to the linear model's errors, so that neither can learn load levels."""
    linear_kgf = linear_fit.model.compute_force_kgf(linear_fit.prediction, linear_fit.depth_error)
    error_kgf, sd_kgf = data.load_kgf - linear_kgf, linear_kgf * linear_fit.prediction.relative_sd
    cells = data.assign_cells()
    if linear_fit.calibration.unexplained_sd > 3 * linear_fit.calibration.noise_sd:
        # The takes' own offsets cannot be predicted, and would be memorised.
        error_kgf -= average_by_group(error_kgf[:, None], cells)[cells, 0]
    filter_bank = fit_filter_bank(linear_fit, error_kgf / sd_kgf)
    arrays = build_default_inputs(linear_fit.prediction, linear_fit.depth_error)
    targets = (torch.tensor(column[:, None], dtype=torch.float32) for column in (error_kgf, sd_kgf))
    tensors = [*map(torch.from_numpy, arrays.values()), *targets]
    schedule = Schedule(
        recipe.epochs or _EPOCHS,
        batch_size=128,
        learning_rate=3e-3,
        optimizer=partial(AdamW, weight_decay=0.5),
        time_limit_s=recipe.time_limit_s,
    )
    torch.manual_seed(recipe.seed)
    network = Rfadnn(filter_bank, recipe.omitted_blocks)

    def compute_loss(*batch: Tensor) -> Tensor:
        residual, conditions, error_kgf, sd_kgf = _augment_batch(*batch)
        return compute_combined_loss(network(residual, conditions)[0] * sd_kgf, error_kgf)

    with limit_to_single_thread():
        fit_network(
            network, compute_loss, tensors, schedule, seed=recipe.seed, stage=stage, progress=progress
        )
        template = network.export_template() if recipe.omitted_blocks else network.template_path.read_bytes()
        graphs = {onnx_names.NETWORK: fill_template(template, network)}
        if "forest" not in recipe.omitted_blocks:
            graphs[onnx_names.FOREST] = _fit_forest(network, tensors, recipe)
    return graphs


def _augment_batch(
    residual: Tensor, conditions: Tensor, error_kgf: Tensor, sd_kgf: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Jitter the states, and negate the noise and the error of a random half of the rows."""
    sign = torch.randint(2, error_kgf.shape) * 2.0 - 1
    conditions = torch.cat([conditions[:, :3], conditions[:, 3:] * sign], dim=1)
    return (
        residual * sign,
        conditions + _STATE_JITTER * torch.randn_like(conditions),
        error_kgf * sign,
        sd_kgf,
    )


@torch.no_grad()
def _fit_forest(network: Rfadnn, tensors: list[Tensor], recipe: Recipe) -> bytes:
    row_count = len(tensors[0])
    features, errors = [], []
    for rows in torch.randint(row_count, (min(2 * row_count, _MAX_FOREST_ROW_COUNT),)).split(1024):
        residual, conditions, error_kgf, sd_kgf = _augment_batch(*(tensor[rows] for tensor in tensors))
        correction, batch_features, _ = network(residual, conditions)
        features.append(batch_features)
        errors.append(error_kgf / sd_kgf - correction)
    forest = RandomForestRegressor(
        recipe.trees or _TREE_COUNT,
        min_samples_leaf=200,
        max_features=0.5,
        max_samples=0.4,
        random_state=recipe.seed,
    )
    forest.fit(np.concatenate(features), np.concatenate(errors)[:, 0])
    return estimator_to_onnx(forest, forest.n_features_in_)
