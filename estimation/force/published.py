"""The paper's network at its published size, and the networks it is compared with."""

import torch
from torch import Tensor, nn

from estimation.force.layers import LSTM, MGU, Attention, BiGRU, build_dense_layers
from labeling.segments import POINT_COUNT

_SPEED_CHANNELS, _PRESSURE_CHANNELS = 16, 80


class PublishedNetwork(nn.Module):
    """Min-max scaling, a body that reads the window, and the paper's dense layers with speed and pressure."""

    def __init__(self, method: str, window: Tensor, conditions: Tensor, load_kgf: Tensor) -> None:
        """The training data sets the scaling."""
        super().__init__()
        self.window_range, self.load_range = (
            nn.Buffer(_measure_range(window.flatten())),
            nn.Buffer(_measure_range(load_kgf)),
        )
        self.conditions_range = nn.Buffer(_measure_range(conditions))
        self.body, self.step_count, channels = _BODIES[method]()
        self.attention = (
            Attention(POINT_COUNT, channels, head_count=12, key_size=251)
            if method == "rfadnn-paper"
            else None
        )
        self.speed = nn.Linear(1, _SPEED_CHANNELS)
        self.pressure = nn.Linear(1, _PRESSURE_CHANNELS)
        self.dense = build_dense_layers(
            self.step_count * (channels + _SPEED_CHANNELS + _PRESSURE_CHANNELS), 128, 32, 16, 4
        )
        self.output = nn.Linear(4, 1)

    def forward(self, window: Tensor, conditions: Tensor) -> tuple[Tensor, ...]:
        """Return the force in kgf, the forest's features and, with attention, each sample's weight."""
        conditions = (conditions - self.conditions_range[0]) / self.conditions_range[1]
        sequence = self.body(((window - self.window_range[0]) / self.window_range[1])[:, :, None])
        attention: tuple[Tensor, ...] = ()
        if self.attention:
            sequence, weights = self.attention(sequence)
            attention = (weights.mean(dim=(1, 2)),)
        state = torch.cat([self.speed(conditions[:, :1]), self.pressure(conditions[:, 1:])], dim=1)
        merged = torch.cat([sequence, state[:, None].expand(-1, self.step_count, -1)], dim=2)
        features = self.dense(merged.flatten(1))
        force_kgf = self.load_range[0] + self.load_range[1] * (0.5 + self.output(features))
        return force_kgf, torch.cat([features, conditions], dim=1), *attention


def _measure_range(values: Tensor) -> Tensor:
    """Return the minimum and the span. A floor on the span keeps a constant column's noise small."""
    low, high = values.aminmax(dim=0)
    return torch.stack([low, torch.maximum(high - low, high.abs() / 20 + 1e-12)])


class _CausalConvolution(nn.Module):
    """A dilated convolution whose output depends on no later step."""

    def __init__(self, inputs: int, filters: int, kernel: int, dilation: int = 1) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(inputs, filters, kernel, dilation=dilation)
        self.padding = (kernel - 1) * dilation

    def forward(self, sequence: Tensor) -> Tensor:
        padded = nn.functional.pad(sequence.transpose(1, 2), (self.padding, 0))
        output = self.convolution(padded).relu().transpose(1, 2)
        return output + sequence if self.convolution.in_channels == self.convolution.out_channels else output


class _PooledBiGRU(nn.Module):
    """Max pooling by four, then a bidirectional GRU."""

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.gru = BiGRU(inputs, units)

    def forward(self, sequence: Tensor) -> Tensor:
        return self.gru(nn.functional.max_pool1d(sequence.transpose(1, 2), 4).transpose(1, 2))


def _build_tcn() -> nn.Sequential:
    """Three blocks of three layers."""
    return nn.Sequential(
        *(
            _CausalConvolution(filters if layer else inputs, filters, kernel, 2**layer)
            for inputs, filters, kernel in ((1, 64, 20), (64, 36, 20), (36, 16, 10))
            for layer in range(3)
        )
    )


def _build_paper_body() -> tuple[nn.Module, int, int]:
    recurrent = MGU(16, 251), MGU(251, 64), MGU(64, 32), LSTM(32, 32), LSTM(32, 251)
    return nn.Sequential(_build_tcn(), *recurrent), POINT_COUNT, 251


_BODIES = {
    "rfadnn-paper": _build_paper_body,
    "lstm": lambda: (nn.Sequential(LSTM(1, 16), LSTM(16, 32), LSTM(32, 251)), POINT_COUNT, 251),
    "cnn-bigru": lambda: (
        nn.Sequential(_CausalConvolution(1, 32, 5), _CausalConvolution(32, 64, 5), _PooledBiGRU(64, 128)),
        POINT_COUNT // 4,
        256,
    ),
    "dilated-cnn": lambda: (_build_tcn(), POINT_COUNT, 16),
}
"""Each returns a body, and the step count and channel count of its output."""
