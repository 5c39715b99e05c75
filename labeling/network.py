"""The labeler's network: 1-D convolutions, a transformer encoder, and attention pooling."""

from pathlib import Path

import torch
from torch import Tensor, nn

from labeling.labeler import STEEPNESS
from labeling.segments import POINT_COUNT

TEMPLATE_PATH = Path(__file__).with_suffix(".onnx")  # see `learning.export`

_WIDTH = 24
_TOKEN_COUNT = ((POINT_COUNT - 7) // 4 + 1 - 5) // 3 + 1
_MAX_LOGIT_SHIFT = 7.0  # bounds the correction, so that a gross residual is never accepted


class Encoder(nn.Module):
    """A transformer encoder layer with one head."""

    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(_WIDTH, _WIDTH) for _ in range(3))
        self.feed = nn.Sequential(nn.Linear(_WIDTH, 2 * _WIDTH), nn.ReLU(), nn.Linear(2 * _WIDTH, _WIDTH))
        self.attended_norm, self.fed_norm = nn.LayerNorm(_WIDTH), nn.LayerNorm(_WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        attention = (self.query(tokens) @ self.key(tokens).transpose(1, 2) / _WIDTH**0.5).softmax(dim=2)
        tokens = self.attended_norm(tokens + attention @ self.value(tokens))
        return self.fed_norm(tokens + self.feed(tokens))


class Network(nn.Module):
    """Initially a fixed threshold on the residual; training learns a bounded correction to its logit."""

    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            nn.Conv1d(3, 16, 7, stride=4), nn.ReLU(), nn.Conv1d(16, _WIDTH, 5, stride=3), nn.ReLU()
        )
        self.position = nn.Parameter(0.1 * torch.randn(_TOKEN_COUNT, _WIDTH))
        self.encoder = Encoder()
        self.focus = nn.Linear(_WIDTH, 1)
        self.verdict = nn.Linear(_WIDTH, 1)
        nn.init.zeros_(self.verdict.weight)

    def forward(self, curves: Tensor, excess: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logit that each contact is clean, and the attention weight of each token."""
        tokens = self.encoder(self.convolutions(curves).transpose(1, 2) + self.position)
        attention = self.focus(tokens).transpose(1, 2).softmax(dim=2)
        logit_shift = _MAX_LOGIT_SHIFT * torch.tanh(self.verdict((attention @ tokens).flatten(1)) / 2)
        shape, depth = excess[:, :1], excess[:, 1:]
        # The curves are normalized by depth, so only the fixed threshold applies to the gain.
        return torch.minimum(logit_shift - STEEPNESS * shape, -2 * STEEPNESS * depth), attention.flatten(1)
