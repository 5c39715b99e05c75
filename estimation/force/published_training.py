"""Trains the methods of the paper's table, on the paper's windows and with its schedule."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from sklearn.ensemble import RandomForestRegressor
from torch import Tensor

from acquisition.blocks import Floats
from acquisition.progress import Progress
from estimation.force import onnx_names
from estimation.force.loss import compute_combined_loss
from estimation.force.published import PublishedNetwork
from estimation.force.recipe import PAPER, Recipe
from learning.export import estimator_to_onnx, network_to_onnx
from learning.loop import Plateau, Schedule, fit_network

_PAPER_EPOCHS, _PAPER_EARLY_STOP_EPOCHS, _PAPER_TREE_COUNT = 20_000, 600, 10_000
_OTHER_EPOCHS, _OTHER_TREE_COUNT = 30, 100
_BATCH_SIZE = 32
_MAX_LEAF_COUNT = 64  # keeps 10,000 trees within the size limit of an ONNX graph
_VALIDATION_FRACTION = 15 / 85  # of the rows, which only control the learning rate and the early stop


def fit_published_forest(inputs: Mapping[str, Floats], load_kgf: Floats, recipe: Recipe) -> dict[str, bytes]:
    features = np.hstack(list(inputs.values()))
    tree_count = recipe.trees or _OTHER_TREE_COUNT
    forest = RandomForestRegressor(tree_count, max_features=1 / 3, random_state=recipe.seed, n_jobs=-1)
    return {onnx_names.FOREST: estimator_to_onnx(forest.fit(features, load_kgf), features.shape[1])}


def fit_published_network(
    inputs: Mapping[str, Floats], load_kgf: Floats, recipe: Recipe, stage: str, progress: Progress
) -> dict[str, bytes]:
    """Train on a GPU if there is one. The paper's own network keeps a checkpoint until its schedule ends."""
    is_paper = recipe.method == PAPER
    window, conditions = map(torch.from_numpy, inputs.values())
    tensors = window, conditions, torch.tensor(load_kgf[:, None], dtype=torch.float32)
    torch.manual_seed(recipe.seed)
    network = PublishedNetwork(recipe.method, *tensors).to("cuda" if torch.cuda.is_available() else "cpu")
    is_validation = torch.rand(len(window)) < _VALIDATION_FRACTION
    schedule = Schedule(
        recipe.epochs or (_PAPER_EPOCHS if is_paper or recipe.early_stop_epochs else _OTHER_EPOCHS),
        _BATCH_SIZE,
        learning_rate=3e-4,
        optimizer=torch.optim.Adam,
        plateau=Plateau(epochs=5, factor=0.25, min_learning_rate=0.75e-4),
        early_stop_epochs=recipe.early_stop_epochs or _PAPER_EARLY_STOP_EPOCHS,
        time_limit_s=recipe.time_limit_s,
    )
    checkpoint = _derive_checkpoint_path(recipe, tensors) if is_paper else None

    def compute_loss(window: Tensor, conditions: Tensor, load_kgf: Tensor) -> Tensor:
        return compute_combined_loss(network(window, conditions)[0], load_kgf)

    fit_network(
        network,
        compute_loss,
        [tensor[~is_validation] for tensor in tensors],
        schedule,
        validation=[tensor[is_validation] for tensor in tensors],
        seed=recipe.seed,
        checkpoint=checkpoint,
        stage=stage,
        progress=progress,
    )
    graphs = {onnx_names.FOREST: _fit_feature_forest(network, *tensors, recipe)} if is_paper else {}
    outputs = [onnx_names.OUTPUT, onnx_names.FEATURES, onnx_names.ATTENTION][: 2 + is_paper]
    example = {onnx_names.WINDOW: window[:2], onnx_names.CONDITIONS: conditions[:2]}
    graphs[onnx_names.NETWORK] = network_to_onnx(network.cpu(), example, outputs)
    if checkpoint and not (recipe.epochs or recipe.minutes):
        checkpoint.unlink(missing_ok=True)
    return graphs


def _derive_checkpoint_path(recipe: Recipe, tensors: Sequence[Tensor]) -> Path | None:
    """The name contains a hash of the data and the seed, so that no other training resumes from it."""
    if recipe.checkpoint is None:
        return None
    digest = hashlib.sha256(str(recipe.seed).encode())
    for tensor in tensors:
        digest.update(tensor.numpy().tobytes())
    return recipe.checkpoint.with_suffix(f".{digest.hexdigest()[:8]}{recipe.checkpoint.suffix}")


@torch.no_grad()
def _fit_feature_forest(
    network: PublishedNetwork, window: Tensor, conditions: Tensor, load_kgf: Tensor, recipe: Recipe
) -> bytes:
    device = next(network.parameters()).device
    batches = zip(window.to(device).split(_BATCH_SIZE), conditions.to(device).split(_BATCH_SIZE), strict=True)
    features = torch.cat([network(*batch)[1] for batch in batches]).cpu().numpy()
    tree_count = recipe.trees or _PAPER_TREE_COUNT
    forest = RandomForestRegressor(
        tree_count, max_leaf_nodes=_MAX_LEAF_COUNT, random_state=recipe.seed, n_jobs=-1
    )
    return estimator_to_onnx(forest.fit(features, load_kgf[:, 0].numpy()), features.shape[1])
