"""Trains the labeler on a campaign's examples and on augmented copies of them."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from acquisition.progress import Progress, ignore_progress
from labeling.augmentation import make_corrupted_copies, make_noisy_copies
from labeling.contacts import ContactArray
from labeling.labeler import Labeler
from labeling.network import TEMPLATE_PATH, Network
from labeling.shapes import ShapeModel, fit_shape_model
from labeling.training_set import Booleans, TrainingSet
from learning.export import fill_template
from learning.loop import Schedule, fit_network, limit_to_single_thread

_COPIES_PER_EXAMPLE = 3  # of each class, clean and corrupted
_MIN_COPY_COUNT, _MAX_COPY_COUNT = 1800, 5000
_SCHEDULE = Schedule(epochs=5, batch_size=96, learning_rate=6e-3)
_CLEAN_WEIGHT = 4.0  # corrects the class prior: half of the copies are clean, but most real contacts are
_CORRECTION_REPEAT_COUNT = 24  # of each correction


def train_labeler(training_set: TrainingSet, seed: int, progress: Progress = ignore_progress) -> Labeler:
    """`training_set` must hold at least one clean example."""
    random = np.random.default_rng(seed)
    examples = training_set.select_rows(training_set.is_clean)
    shapes = fit_shape_model(examples.contacts, examples.median_outlines, random)
    copy_count = min(max(_COPIES_PER_EXAMPLE * len(training_set.contacts), _MIN_COPY_COUNT), _MAX_COPY_COUNT)
    contacts, clean = augment_examples(training_set, shapes, copy_count, random)
    network_inputs = shapes.compute_network_inputs(contacts)
    tensors = [torch.from_numpy(array) for array in (*network_inputs, clean[:, None].astype(np.float32))]
    torch.manual_seed(seed)
    network = Network()
    weight = torch.tensor(_CLEAN_WEIGHT)

    def compute_loss(curves: Tensor, excess: Tensor, target: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(network(curves, excess)[0], target, pos_weight=weight)

    with limit_to_single_thread():
        stage = "Training the labeler"
        fit_network(network, compute_loss, tensors, _SCHEDULE, seed=seed, stage=stage, progress=progress)
    return Labeler(fill_template(TEMPLATE_PATH.read_bytes(), network), shapes)


def augment_examples(
    training_set: TrainingSet, shapes: ShapeModel, copy_count: int, random: Generator
) -> tuple[ContactArray, Booleans]:
    """Return noisy and corrupted copies, real faults and oversampled corrections; and which are clean."""
    clean_rows = random.permutation(np.flatnonzero(training_set.is_clean))
    originals = training_set.select_rows(np.resize(clean_rows, copy_count))
    corrected = np.flatnonzero(training_set.is_corrected)
    repeated = np.resize(corrected, min(len(corrected) * _CORRECTION_REPEAT_COUNT, copy_count))
    real = training_set.select_rows(np.concatenate([np.flatnonzero(~training_set.is_clean), repeated]))
    noisy = make_noisy_copies(originals.contacts, originals.median_outlines, shapes, random)
    corrupted = make_corrupted_copies(noisy, shapes, random)
    return (
        np.concatenate([noisy, corrupted, real.contacts]),
        np.concatenate([np.ones(len(noisy), bool), np.zeros(len(corrupted), bool), real.is_clean]),
    )
