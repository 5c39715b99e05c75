"""The paper's combined loss, on forces in kgf."""

import math

import torch
from torch import Tensor

ALPHA, EPSILON = 0.5, 1e-6
LAMBDA = 0.1
DELTA, BETA, THRESHOLD_KGF2 = 0.02, 2.0, 50.0


def compute_combined_loss(estimate_kgf: Tensor, load_kgf: Tensor) -> Tensor:
    """Return the sum of a weighted error, log-cosh and a penalty on a large MSE, each a batch mean.

    The printed equation squares before it clips, which would also penalise an MSE below the threshold.
    """
    error = (estimate_kgf - load_kgf).abs()
    weighted = (error + EPSILON) ** ALPHA * error
    log_cosh = error + torch.nn.functional.softplus(-2 * error) - math.log(2)
    penalty = DELTA * BETA * (error.square().mean() - THRESHOLD_KGF2).clamp(min=0) ** 2
    return weighted.mean() + LAMBDA * log_cosh.mean() + penalty
