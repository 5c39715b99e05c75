"""The default network's filter bank: weighted sums of the residual, each multiplied by a term in the state.

The noise's spectrum moves with speed and the contact's edges move with load, so the best weights depend on
the state. Gradient descent finds them poorly from a few thousand contacts, so they are fitted in closed form.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.ndimage import gaussian_filter1d

from acquisition.blocks import Floats
from estimation.force import terms
from estimation.force.linear_fit import BIAS_WEIGHT, LinearFit
from estimation.force.ridge import build_cosine_basis, fit_ridge
from labeling.segments import CENTRE_INDEX, POINT_COUNT

GATE_COUNT = 5

_DETAIL_HALF_WIDTHS = 1.6  # on each side of the centre; farther out, only low frequencies are weighted
_MAX_DETAIL_COUNT = 48
_COSINE_COUNT, _COSINE_SCALE, _DEPTH_SCALE = 16, 0.5, 4.0


class FilterBank(NamedTuple):
    """The gates are 1, width, speed and their squares, each multiplied by `gate_scales` after centring."""

    weights: Floats  # (gate, input): on the normalized residual, then on the depth error
    gate_means: Floats
    gate_scales: Floats


def fit_filter_bank(fit: LinearFit, target: Floats) -> FilterBank:
    """`target` is the linear model's error in its standard deviations."""
    residual, state = fit.prediction.normalized_residual, fit.prediction.state
    width, speed = state[:, terms.WIDTH], state[:, terms.SPEED]
    gates = np.column_stack([np.ones(len(state)), width, speed, width**2, speed**2])
    gate_means = np.append(0, gates[:, 1:].mean(axis=0))
    gate_scales = np.append(1, 0.7 / (gates[:, 1:].std(axis=0) + 0.2))
    gates = (gates - gate_means) * gate_scales

    half_span = min(_DETAIL_HALF_WIDTHS * fit.model.scaling.nominal[0], CENTRE_INDEX)
    step = max(1.0, 2 * half_span / _MAX_DETAIL_COUNT)
    points = np.unique((CENTRE_INDEX + np.arange(-half_span, half_span, step)).round().astype(int))
    details = gaussian_filter1d(np.eye(POINT_COUNT), 0.9 * step)[:, points] * np.sqrt(step)
    axis_basis = np.column_stack([details, _COSINE_SCALE * build_cosine_basis(_COSINE_COUNT)])
    basis = block_diag(*[axis_basis] * (residual.shape[1] // POINT_COUNT), _DEPTH_SCALE)
    projected = np.column_stack([residual, fit.depth_error]) @ basis
    features = (gates[:, :, None] * projected[:, None]).reshape(len(target), -1)
    covariance = np.kron(
        gates.T @ gates / len(gates), basis.T @ block_diag(BIAS_WEIGHT * fit.normalized_mean_error, 0) @ basis
    )
    weights = fit_ridge(features, target, covariance).reshape(GATE_COUNT, -1) @ basis.T
    return FilterBank(weights, gate_means, gate_scales)
