"""A fitted force method, and the inputs that each method receives."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from acquisition.blocks import Floats
from estimation.force import onnx_names, terms
from estimation.force.linear import LinearModel, LinearPrediction
from estimation.force.recipe import DEFAULT, LINEAR, PAPER
from estimation.force.revolutions import Revolutions
from labeling.labeler import interpolate_attention
from labeling.segments import ANGLES_DEG, POINT_COUNT
from learning.model_file import open_session

_PAPER_RATE_HZ, _PAPER_CUTOFF_HZ = 10_000, 350
_FILTERED_SAMPLE_COUNT = 512  # exceeds the window, so that its ends are free of the filter's edge effects
_MAX_CORRECTION_SDS = 5.0  # by which the default method may depart from the linear model


class Estimator:
    """Needs only NumPy and ONNX Runtime, and gives a row the same bits in any batch."""

    def __init__(
        self,
        method: str,
        linear: LinearModel,
        graphs: Mapping[str, bytes] | None = None,
        quadratic_coefficients: Floats | None = None,
    ) -> None:
        self.method, self.linear, self.graphs = method, linear, dict(graphs or {})
        self.quadratic_coefficients = quadratic_coefficients  # of the contact-length method
        self._network, self._forest = (
            open_session(self.graphs[name]) if name in self.graphs else None
            for name in (onnx_names.NETWORK, onnx_names.FOREST)
        )

    def __reduce__(self) -> tuple[type[Estimator], tuple[object, ...]]:
        """An ONNX session cannot be pickled, so the receiving process opens its own."""
        return Estimator, (self.method, self.linear, self.graphs, self.quadratic_coefficients)

    def compute_force_kgf(
        self, revolutions: Revolutions, prediction: LinearPrediction, depth_error: Floats
    ) -> Floats:
        if self.quadratic_coefficients is not None:
            design = compute_quadratic_terms(self.linear, prediction)
            return (design * self.quadratic_coefficients).sum(axis=1)
        linear_kgf = self.linear.compute_force_kgf(prediction, depth_error)
        if self.method == LINEAR:
            return linear_kgf
        inputs = self._build_inputs(revolutions, prediction, depth_error)
        if self._network:
            output, features = self._network.run([onnx_names.OUTPUT, onnx_names.FEATURES], inputs)
        else:
            features = np.hstack(list(inputs.values()))
        trees = self._forest.run(None, {onnx_names.FOREST_INPUT: features})[0] if self._forest else None
        if self.method != DEFAULT:
            return (output if trees is None else trees)[:, 0].astype(float)
        correction = (output if trees is None else output + trees)[:, 0]
        correction = np.minimum(np.maximum(correction, -_MAX_CORRECTION_SDS), _MAX_CORRECTION_SDS)
        return linear_kgf * (1 + correction * prediction.relative_sd)

    def compute_attention(self, revolutions: Revolutions, prediction: LinearPrediction) -> Floats | None:
        """Return the attention on each input point, with a mean of 1; None if the method has no attention."""
        if not self._network or self.method not in (DEFAULT, PAPER):
            return None
        inputs = self._build_inputs(revolutions, prediction, np.zeros(len(prediction.state)))
        weights = self._network.run([onnx_names.ATTENTION], inputs)[0]
        steps = np.arange(weights.shape[1], dtype=float)
        return interpolate_attention(weights, steps if self.method == PAPER else 9 + 20 * steps)  # by strides

    def _build_inputs(
        self, revolutions: Revolutions, prediction: LinearPrediction, depth_error: Floats
    ) -> dict[str, Floats]:
        if self.method == DEFAULT:
            return build_default_inputs(prediction, depth_error)
        return build_paper_inputs(revolutions)


def build_default_inputs(prediction: LinearPrediction, depth_error: Floats) -> dict[str, Floats]:
    conditions = np.empty((len(depth_error), 4), np.float32)
    conditions[:, :3], conditions[:, 3] = prediction.state[:, :3], depth_error
    residual = prediction.normalized_residual.astype(np.float32)
    return {onnx_names.RESIDUAL: residual, onnx_names.CONDITIONS: conditions}


def build_paper_inputs(revolutions: Revolutions) -> dict[str, Floats]:
    """Return 251 radial samples at 10 kHz, low-passed at 350 Hz; and the rotation rate and the pressure."""
    times_s = (np.arange(_FILTERED_SAMPLE_COUNT) - _FILTERED_SAMPLE_COUNT // 2) / _PAPER_RATE_HZ
    samples = [
        np.interp(times_s / period_s * 360, ANGLES_DEG, segment, left=0, right=0)
        for segment, period_s in zip(revolutions.segment[:, 0], revolutions.period_s, strict=True)
    ]
    # The response of a fourth-order Butterworth filter that runs forwards and backwards.
    gains = 1 / (1 + (np.fft.rfftfreq(_FILTERED_SAMPLE_COUNT, 1 / _PAPER_RATE_HZ) / _PAPER_CUTOFF_HZ) ** 8)
    start = (_FILTERED_SAMPLE_COUNT - POINT_COUNT + 1) // 2
    window = np.fft.irfft(np.fft.rfft(samples) * gains)[:, start : start + POINT_COUNT]
    conditions = np.column_stack([1 / revolutions.period_s, np.nan_to_num(revolutions.pressure_pa)])
    return {
        onnx_names.WINDOW: window.astype(np.float32),
        onnx_names.CONDITIONS: conditions.astype(np.float32),
    }


def compute_quadratic_terms(linear: LinearModel, prediction: LinearPrediction) -> Floats:
    """Return the terms up to second degree in contact length, pressure, speed and the further signals."""
    ratios = prediction.state.copy()
    ratios[:, :3] = np.expm1(ratios[:, :3] * terms.SCALES)
    return terms.evaluate_terms(ratios, linear.powers[linear.powers.sum(axis=1) <= 2])
