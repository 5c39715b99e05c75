"""The training loop of every network."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from acquisition.atomic import atomic_write
from acquisition.progress import Progress, ignore_progress
from learning.adamw import AdamW

Loss = Callable[..., Tensor]
"""Called with one batch of each training tensor; it runs the network and returns the loss."""


@dataclass(frozen=True)
class Plateau:
    """Multiply the learning rate by `factor` after `epochs` epochs without a better validation loss."""

    epochs: int
    factor: float
    min_learning_rate: float


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    learning_rate: float
    optimizer: Callable[..., Any] = AdamW  # A plateau or a checkpoint needs one of `torch.optim`.
    plateau: Plateau | None = None
    early_stop_epochs: int | None = None  # epochs without a better validation loss before stopping
    time_limit_s: float = math.inf  # training stops within the current epoch after this time


def fit_network(
    network: nn.Module,
    loss: Loss,
    training: Sequence[Tensor],
    schedule: Schedule,
    *,
    validation: Sequence[Tensor] | None = None,
    seed: int = 0,
    checkpoint: Path | None = None,
    stage: str = "Training",
    progress: Progress = ignore_progress,
) -> int:
    """Train `network` in place, on its device, and return the number of completed epochs.

    With `validation`, the weights with the lowest validation loss are restored at the end. `checkpoint`
    is written after each epoch, and training resumes from it if it exists.
    """
    step_count = math.ceil(len(training[0]) / schedule.batch_size)
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = schedule.optimizer(trained, lr=schedule.learning_rate)
    parts: dict[str, Any] = {"network": network, "optimizer": optimizer}
    if plateau := schedule.plateau:
        parts["rates"] = ReduceLROnPlateau(
            optimizer, factor=plateau.factor, patience=plateau.epochs - 1, min_lr=plateau.min_learning_rate
        )
    state: dict[str, Any] = {"epoch": 0, "best_epoch": 0, "best_loss": math.inf, "best": None}
    if checkpoint and checkpoint.exists():
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(state.pop(name))
    deadline = monotonic() + schedule.time_limit_s
    while not _is_finished(state, schedule) and monotonic() < deadline:
        torch.manual_seed(seed * 1_000_003 + state["epoch"])  # so a resumed run draws the same batches
        network.train()
        batches = torch.randperm(len(training[0])).split(schedule.batch_size)
        for step, rows in enumerate(batches, state["epoch"] * step_count):
            _set_learning_rate(optimizer, schedule, step, schedule.epochs * step_count)
            network.zero_grad()
            loss(*_select_batch(network, training, rows)).backward()
            nn.utils.clip_grad_norm_(trained, 1.0)
            optimizer.step()
            progress(stage, step + 1, schedule.epochs * step_count)
            if monotonic() >= deadline:
                break
        state["epoch"] += 1
        if validation:
            score = _compute_mean_loss(network, loss, validation, schedule.batch_size)
            if plateau:
                parts["rates"].step(score)
            if score < state["best_loss"]:
                state.update(
                    best_epoch=state["epoch"], best_loss=score, best=copy.deepcopy(network.state_dict())
                )
        if checkpoint:
            with atomic_write(checkpoint) as path:
                torch.save(state | {name: part.state_dict() for name, part in parts.items()}, path)
    if state["best"]:
        network.load_state_dict(state["best"])
    network.eval()
    return state["epoch"]


def _set_learning_rate(optimizer: Any, schedule: Schedule, step: int, total: int) -> None:
    """Without a plateau: a linear warm-up over a tenth of the `total` steps, and a cosine decay to zero."""
    if not schedule.plateau:
        factor = min((step + 1) / (0.1 * total), (1 + math.cos(math.pi * step / total)) / 2)
        optimizer.param_groups[0]["lr"] = schedule.learning_rate * factor


def _is_finished(state: dict[str, Any], schedule: Schedule) -> bool:
    stalled = (
        schedule.early_stop_epochs is not None
        and state["epoch"] - state["best_epoch"] >= schedule.early_stop_epochs
    )
    return stalled or state["epoch"] >= schedule.epochs


@contextmanager
def limit_to_single_thread() -> Iterator[None]:
    """Limit torch to one thread: faster for a small network, and independent of the core count."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _select_batch(network: nn.Module, tensors: Iterable[Tensor], rows: Tensor) -> list[Tensor]:
    device = next(network.parameters()).device
    return [tensor[rows].to(device) for tensor in tensors]


@torch.no_grad()
def _compute_mean_loss(network: nn.Module, loss: Loss, tensors: Sequence[Tensor], batch_size: int) -> float:
    network.eval()
    batches = torch.arange(len(tensors[0])).split(batch_size)
    total = sum(float(loss(*_select_batch(network, tensors, rows))) * len(rows) for rows in batches)
    return total / len(tensors[0])
