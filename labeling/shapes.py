"""A principal-component model of a campaign's clean contacts, and a contact's residual from it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from acquisition.blocks import Floats
from labeling.contacts import ContactArray, compute_log_gains, compute_outlines
from labeling.segments import ANGLES_DEG, POINT_COUNT, compute_moving_mean

_MAX_COMPONENT_COUNT = 7  # More components would also fit a bump on a shoulder.
_CELL_SIZE = 0.2  # in log(period) and log(width); vibration is assumed constant within a cell
_MIN_RESIDUAL_SD = 0.006  # as a fraction of the depth; a floor for tires with little vibration
_LOG_GAIN_MARGIN = 0.2


class NetworkInputs(NamedTuple):
    """The network's input tensors, with a row for each contact."""

    curves: Floats  # the outline, and its normalized residual in both bands
    excess: Floats  # log(residual / limit) for the shape and for the gain


class ShapeModel(NamedTuple):
    basis: Floats  # orthonormal columns that span the clean outlines
    cells: Floats  # coordinates, in period and width, of the cells that had examples
    residual_sds: Floats  # for each cell, of both residual bands at each angle
    log_gain_range: Floats  # minimum and maximum
    max_residual: Floats  # of a clean contact, in standard deviations

    def estimate_residual_sd(self, contacts: ContactArray) -> Floats:
        """Return the standard deviation that both residual bands would have if `contacts` were clean."""
        return (
            _compute_cell_weights(_compute_state_coordinates(contacts), self.cells) @ self.residual_sds
        ).reshape(-1, 2, POINT_COUNT)

    def is_trained_speed(self, period_s: float) -> bool:
        return bool(abs(np.log(period_s) / _CELL_SIZE - self.cells[:, 0]).min() < 1)

    def normalize_residuals(self, outline: Floats, contacts: ContactArray) -> Floats:
        """Return both residual bands of `outline`, in the standard deviations expected for `contacts`."""
        return _compute_residuals(outline, self.basis) / self.estimate_residual_sd(contacts)

    def compute_network_inputs(self, contacts: ContactArray) -> NetworkInputs:
        outline = compute_outlines(contacts)
        residuals = self.normalize_residuals(outline, contacts)
        curves = np.empty((len(contacts), 3, POINT_COUNT), np.float32)
        curves[:, 0], curves[:, 1:] = outline, residuals * (4 / self.max_residual)
        log_gain = compute_log_gains(contacts)
        ratios = np.empty((len(contacts), 2), np.float32)
        ratios[:, 0] = abs(residuals).max(axis=(1, 2)) / self.max_residual
        ratios[:, 1] = (
            np.maximum(self.log_gain_range[0] - log_gain, log_gain - self.log_gain_range[1])
            / _LOG_GAIN_MARGIN
        )
        return NetworkInputs(np.arcsinh(curves), np.log(np.maximum(ratios, 0.2)))


def fit_shape_model(clean: ContactArray, median_outlines: Floats, random: np.random.Generator) -> ShapeModel:
    """Fit to `clean` contacts and to the median outline of each one's neighbours."""
    basis = _fit_basis(median_outlines, random)
    coordinates = _compute_state_coordinates(clean)
    cells = np.unique(coordinates.round(), axis=0)
    weights = _compute_cell_weights(coordinates, cells)
    residuals = _compute_residuals(compute_outlines(clean), basis)
    power = (weights / weights.sum(axis=0)).T @ compute_moving_mean(residuals**2, 11).reshape(len(clean), -1)
    log_gain_range = np.quantile(compute_log_gains(clean), [0.002, 0.998])
    shapes = ShapeModel(basis, cells, np.sqrt(power + _MIN_RESIDUAL_SD**2), log_gain_range, np.array(1.0))
    peak_residuals = abs(shapes.normalize_residuals(compute_outlines(clean), clean)).max(axis=(1, 2))
    return shapes._replace(max_residual=np.array(max(7.0, 1.5 * np.quantile(peak_residuals, 0.99))))


def split_bands(curves: Floats) -> Floats:
    """Return each curve unchanged, which shows spikes, and smoothed over 3°, which shows bumps."""
    both = np.empty((len(curves), 2, POINT_COUNT))
    both[:, 0], both[:, 1] = curves, compute_moving_mean(curves, 9)
    return both


def _compute_residuals(outline: Floats, basis: Floats) -> Floats:
    return split_bands(outline - outline @ basis @ basis.T)


def _fit_basis(median_outlines: Floats, random: np.random.Generator) -> Floats:
    """Return the principal components of the outlines, rescaled in width to cover intermediate loads."""
    augmented = np.array(
        [
            np.interp(ANGLES_DEG * random.uniform(0.88, 1.12) + random.normal(0, 0.1), ANGLES_DEG, outline)
            + random.normal(0, 0.02)
            for outline in median_outlines[np.linspace(0, len(median_outlines) - 1, 1000).astype(int)]
        ]
    )
    powers, shapes = np.linalg.eigh(augmented.T @ augmented / augmented.size)
    return np.ascontiguousarray(
        shapes[:, -min(int(np.count_nonzero(powers > 0.001**2)), _MAX_COMPONENT_COUNT) :]
    )


def _compute_state_coordinates(contacts: ContactArray) -> Floats:
    coordinates = np.empty((len(contacts), 2))
    coordinates[:, 0], coordinates[:, 1] = contacts["period_s"], np.maximum(contacts["width_deg"], 1)
    return np.log(coordinates) / _CELL_SIZE


def _compute_cell_weights(coordinates: Floats, cells: Floats) -> Floats:
    """Return weights over `cells` that sum to one, for each row of `coordinates`."""
    distances = ((coordinates[:, None] - cells) ** 2).sum(axis=2)
    weights = np.exp(distances.min(axis=1, keepdims=True) - distances)
    return weights / weights.sum(axis=1, keepdims=True)
