"""Streams that give class estimates."""

from collections.abc import Callable, Sequence

import numpy as np

from acquisition.blocks import Block, Floats
from acquisition.recording import Track, find_track
from estimation.classes.positions import PositionChannels, sample_to_seconds
from estimation.classes.scores import Prediction
from estimation.interface import ClassEstimate
from estimation.windows import ModelInputs, WindowBuffer, scale_block
from learning.model_file import Model

ClassifyFunction = Callable[[Floats, bool], Sequence[Prediction]]
"""Maps windows (window, channel, sample) in the model's units to a prediction for each.

The flag is true if the first window does not follow the previous one.
"""


class ClassStream:
    """Its blocks have the model's inputs, and then the position channels."""

    def __init__(self, model: Model, tracks: Sequence[Track]) -> None:
        inputs = ModelInputs.from_model(model)
        factors, self._track = inputs.get_unit_factors(tracks), find_track(tracks, inputs.names)
        self._positions, self._input_count = PositionChannels(self._track, inputs.names), len(factors)
        self.channels = [*inputs.names, *self._positions.names]
        self._factors = np.concatenate([factors, np.ones((len(self._positions.names), 1))])

    def _make_estimate(
        self, prediction: Prediction, start: int, values: Floats, centre: float, origin: int
    ) -> ClassEstimate:
        """`centre` is the sample that gives the time and position, and `origin` the recording's first."""
        position = self._positions.format_position(values[self._input_count :], int(centre) - start)
        time_s = sample_to_seconds(self._track, centre - origin)
        return ClassEstimate(start, start + values.shape[1], *prediction, time_s, position)


class WindowStream(ClassStream):
    def __init__(
        self, model: Model, tracks: Sequence[Track], length: int, classify: ClassifyFunction
    ) -> None:
        super().__init__(model, tracks)
        self._buffer, self._classify = WindowBuffer(length), classify

    def push(self, block: Block) -> list[ClassEstimate]:
        buffer = self._buffer
        starts, windows = buffer.push(scale_block(block, self._factors))
        if not len(starts):
            return []
        predictions = self._classify(windows[:, : self._input_count], bool(starts[0] == buffer.restart))
        return [
            self._make_estimate(prediction, start, values, start + buffer.length / 2, buffer.origin)
            for prediction, start, values in zip(predictions, starts.tolist(), windows, strict=True)
        ]

    def finish(self) -> list[ClassEstimate]:
        return []
