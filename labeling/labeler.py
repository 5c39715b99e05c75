"""The trained labeler, which classifies contacts identically live and offline."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acquisition.blocks import Floats
from acquisition.errors import RefusedError
from labeling import stored_format
from labeling.contacts import RECORD, Contact, ContactArray
from labeling.segments import POINT_COUNT
from labeling.shapes import NetworkInputs, ShapeModel
from labeling.stored_format import ATTENTION_OUTPUT, GRAPH_NAME, LOGIT_OUTPUT
from learning.model_file import Model, open_session

SPIKE = "spike"
NOISE_BURST = "noise burst"
WRONG_SHAPE = "wrong shape"
WRONG_DEPTH = "wrong depth"
NEW_SPEED = "new speed"  # rejected, at a speed outside the training set
STEEPNESS = 5.0  # slope of the logit against log(residual / limit)

_BATCH_SIZE = 128  # keeps the work in the processor's cache


class Verdict(NamedTuple):
    accepted: bool
    confidence: float  # that the contact is clean, from 0 to 1; it is accepted from 0.5
    reason: str  # empty if accepted


class Labeler:
    """An ONNX graph and a shape model. Another model embeds it by storing `graphs` and `arrays`."""

    def __init__(self, graph: bytes, shapes: ShapeModel) -> None:
        self.shapes = shapes
        self.graphs = {GRAPH_NAME: graph}
        self.arrays = stored_format.SHAPES.encode(shapes)
        self._session = open_session(graph)

    def __reduce__(self) -> tuple[type[Labeler], tuple[bytes, ShapeModel]]:
        """An ONNX session cannot be pickled, so the receiving process opens its own."""
        return Labeler, (self.graphs[GRAPH_NAME], self.shapes)

    @classmethod
    def from_model(cls, model: Model) -> Labeler:
        """Load the labeler that `model` is or embeds."""
        try:
            return cls(model.graphs[GRAPH_NAME], stored_format.SHAPES.decode(model.arrays))
        except KeyError as error:
            raise RefusedError(f"The model is damaged: it has no {error}. Train it again.") from None

    def classify_contacts(self, contacts: Sequence[Contact] | ContactArray) -> list[Verdict]:
        """Return a verdict for each contact, from that contact alone. A finder's fault takes precedence."""
        verdicts = []
        for start in range(0, len(contacts), _BATCH_SIZE):
            batch = np.asarray(contacts[start : start + _BATCH_SIZE], RECORD)
            inputs = self.shapes.compute_network_inputs(batch)
            logits = self._run_graph(LOGIT_OUTPUT, inputs)[:, 0].tolist()
            for index, (fault, logit) in enumerate(zip(batch["fault"].tolist(), logits, strict=True)):
                reason = fault
                if not fault and not logit >= 0:
                    reason = NEW_SPEED
                    if self.shapes.is_trained_speed(batch["period_s"][index]):
                        reason = _diagnose_rejection(inputs.curves[index], inputs.excess[index])
                confidence = 0.0 if fault else round(1 / (1 + math.exp(-max(logit, -50))), 4)
                verdicts.append(Verdict(not reason, confidence, reason))
        return verdicts

    def compute_attention(self, contacts: ContactArray) -> Floats:
        """Return the network's attention at the 251 points of each contact, with a mean of about 1."""
        if not len(contacts):
            return np.empty((0, POINT_COUNT))
        weights = self._run_graph(ATTENTION_OUTPUT, self.shapes.compute_network_inputs(contacts))
        token_positions = np.linspace(11, POINT_COUNT - 12, weights.shape[1])  # centres of receptive fields
        return interpolate_attention(weights, token_positions)

    def _run_graph(self, output: str, inputs: NetworkInputs) -> Floats:
        return self._session.run([output], stored_format.encode_network_inputs(inputs))[0]


def interpolate_attention(weights: Floats, positions: Floats) -> Floats:
    """Return each row of attention `weights` at a segment's points, with a mean of about 1."""
    return len(positions) * np.array([np.interp(np.arange(POINT_COUNT), positions, row) for row in weights])


def _diagnose_rejection(curves: Floats, excess: Floats) -> str:
    """Return the reason for a rejection, from the extent and the roughness of the residual."""
    if excess[1] > 0 and excess[0] < 0.7:
        return WRONG_DEPTH
    residual = np.sinh(curves[1])
    steps = abs(residual[1:] - residual[:-1])
    if np.ptp(np.flatnonzero(abs(residual) >= 0.4 * abs(residual).max())) < 6:
        return SPIKE
    return NOISE_BURST if np.count_nonzero(steps > 0.35 * abs(residual).max()) > 3 else WRONG_SHAPE
