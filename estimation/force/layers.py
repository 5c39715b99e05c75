"""The layers of the force networks. Sequences are (batch, step, channel)."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn


class MGU(nn.Module):
    """The minimal gated unit of the paper's table 3: one gate controls both forgetting and updating."""

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.from_input = nn.Linear(inputs, 2 * units)
        self.gate = nn.Linear(units, units, bias=False)
        self.candidate = nn.Linear(units, units, bias=False)

    def forward(self, sequence: Tensor) -> Tensor:
        weights = self.from_input.weight, self.from_input.bias, self.gate.weight, self.candidate.weight
        if torch.compiler.is_exporting():
            return _emit_onnx_recurrence("GRU", sequence, *_convert_to_gru_weights(*weights))
        return _run_mgu(sequence, *weights)


def _run_mgu(sequence: Tensor, weight: Tensor, bias: Tensor, gate: Tensor, candidate: Tensor) -> Tensor:
    to_gate, to_candidate = nn.functional.linear(sequence.transpose(0, 1), weight, bias).chunk(2, dim=-1)
    gate, candidate = gate.T, candidate.T
    states = [torch.zeros_like(to_gate[0])]
    for gate_input, candidate_input in zip(to_gate, to_candidate, strict=True):
        forget = torch.addmm(gate_input, states[-1], gate).sigmoid()
        proposed = torch.addmm(candidate_input, forget * states[-1], candidate).tanh()
        states.append(torch.lerp(states[-1], proposed, forget))
    return torch.stack(states[1:], dim=1)


def _convert_to_gru_weights(weight: Tensor, bias: Tensor, gate: Tensor, candidate: Tensor) -> list[Tensor]:
    """An MGU is ONNX's GRU with the reset gate f and the update gate 1 - f, so it runs as one node."""
    units = len(gate)
    return [
        torch.cat([-weight[:units], weight])[None],
        torch.cat([-gate, gate, candidate])[None],
        torch.cat([-bias[:units], bias, torch.zeros(3 * units)])[None],
    ]


def _emit_onnx_recurrence(
    operator: str, sequence: Tensor, weight: Tensor, recurrent: Tensor, bias: Tensor, **attributes: Any
) -> Tensor:
    """Export a recurrent layer as one ONNX node. torch.export would unroll its steps."""
    direction_count, _, unit_count = recurrent.shape
    batch_size, step_count, _ = sequence.shape
    states = torch.onnx.ops.symbolic(
        operator,
        (sequence.transpose(0, 1), weight, recurrent, bias),
        {"hidden_size": unit_count, **attributes},
        dtype=sequence.dtype,
        shape=(step_count, direction_count, batch_size, unit_count),
    )
    return states.permute(2, 0, 1, 3).flatten(2)


def _reorder_gates(layer: nn.RNNBase, order: Sequence[int]) -> list[Tensor]:
    """Return ONNX's weights, recurrent weights and biases, whose gates are torch's in `order`."""
    directions = []
    for parameters in layer.all_weights:
        weight, recurrent, *biases = (
            torch.cat([parameter.narrow(0, gate * layer.hidden_size, layer.hidden_size) for gate in order])
            for parameter in parameters
        )
        directions.append((weight, recurrent, torch.cat(biases)))
    return [torch.stack(tensors) for tensors in zip(*directions, strict=True)]


class LSTM(nn.LSTM):
    def __init__(self, inputs: int, units: int) -> None:
        super().__init__(inputs, units, batch_first=True)

    def forward(self, sequence: Tensor) -> Tensor:  # type: ignore[override]
        if torch.compiler.is_exporting():
            return _emit_onnx_recurrence("LSTM", sequence, *_reorder_gates(self, (0, 3, 1, 2)))
        return super().forward(sequence)[0]


class BiGRU(nn.GRU):
    def __init__(self, inputs: int, units: int) -> None:
        super().__init__(inputs, units, batch_first=True, bidirectional=True)

    def forward(self, sequence: Tensor) -> Tensor:  # type: ignore[override]
        if torch.compiler.is_exporting():
            weight, recurrent, bias = _reorder_gates(self, (1, 0, 2))
            return _emit_onnx_recurrence(
                "GRU", sequence, weight, recurrent, bias, direction="bidirectional", linear_before_reset=1
            )
        return super().forward(sequence)[0]


class Attention(nn.Module):
    """Multi-head self-attention. As in Keras, `key_size` is independent of `channel_count`."""

    def __init__(self, step_count: int, channel_count: int, head_count: int, key_size: int) -> None:
        super().__init__()
        self.step_count, self.head_count, self.key_size = step_count, head_count, key_size
        self.project = nn.Linear(channel_count, 3 * head_count * key_size)
        self.merge = nn.Linear(head_count * key_size, channel_count)

    def forward(self, sequence: Tensor) -> tuple[Tensor, Tensor]:
        """Return the new sequence, and the weights as (batch, head, query step, key step)."""
        projected = (
            self.project(sequence)
            .view(-1, self.step_count, 3 * self.head_count, self.key_size)
            .transpose(1, 2)
        )
        query, key, value = (
            projected.narrow(1, part * self.head_count, self.head_count) for part in range(3)
        )
        weights = (query @ key.transpose(2, 3) / math.sqrt(self.key_size)).softmax(dim=-1)
        attended = (
            (weights @ value).transpose(1, 2).reshape(-1, self.step_count, self.head_count * self.key_size)
        )
        return self.merge(attended), weights


def build_dense_layers(*sizes: int) -> nn.Sequential:
    """Fully connected layers. The last is linear, since a narrow ReLU layer can stop learning."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])
