"""AdamW through torch's functional API. A `torch.optim.Optimizer` spends 1.4 s importing the compiler."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

_DEFAULTS = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False, "fused": True}


class AdamW:
    """Takes the same steps as `torch.optim.AdamW(fused=True)`."""

    def __init__(self, parameters: Sequence[Tensor], lr: float, weight_decay: float = 0.01) -> None:
        self.param_groups: list[dict[str, Any]] = [{"lr": lr, "weight_decay": weight_decay, **_DEFAULTS}]
        self._states = [
            (parameter, torch.zeros_like(parameter), torch.zeros_like(parameter), parameter.new_zeros(()))
            for parameter in parameters
        ]

    @torch.no_grad()
    def step(self) -> None:
        states = [(*state, state[0].grad) for state in self._states if state[0].grad is not None]
        parameters, means, mean_squares, step_counts, gradients = map(list, zip(*states, strict=True))
        adamw(parameters, gradients, means, mean_squares, [], step_counts, **self.param_groups[0])
