"""The published network: nine band powers, six sigmoid nodes, and a sigmoid for each class."""

import torch
from torch import Tensor, nn

from acquisition.blocks import Floats, Integers
from estimation.classes.model_format import INPUT_NAME, OUTPUT_NAME
from learning.export import network_to_onnx
from learning.loop import Schedule, fit_network, limit_to_single_thread

_STEP_COUNT, _BATCH_SIZE = 1000, 256
_MIN_VARIANCE = 1e-3  # of a log power


class BandMlp(nn.Module):
    """The outputs are logits.

    The inputs are whitened, not scaled to 0..1 as published. That is a linear map, so the network can
    represent the same functions, but gradient descent converges although all bands rise with speed.
    """

    def __init__(self, bands: Tensor, class_count: int) -> None:
        super().__init__()
        variances, axes = torch.linalg.eigh(bands.double().T.cov())
        self.centre = nn.Buffer(bands.mean(dim=0))
        self.whitening = nn.Buffer((axes / (variances + _MIN_VARIANCE).sqrt()).float())
        self.layers = nn.Sequential(nn.Linear(9, 6), nn.Sigmoid(), nn.Linear(6, class_count))

    def forward(self, bands: Tensor) -> Tensor:
        return self.layers((bands - self.centre) @ self.whitening)


def fit_band_mlp(features: Floats, class_indices: Integers, seed: int) -> bytes:
    torch.manual_seed(seed)
    bands = torch.from_numpy(features)
    targets = nn.functional.one_hot(torch.from_numpy(class_indices)).float()
    network = BandMlp(bands, targets.shape[1])

    def compute_loss(batch: Tensor, expected: Tensor) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(network(batch), expected)

    epochs = max(_STEP_COUNT // -(-len(bands) // _BATCH_SIZE), 1)
    schedule = Schedule(epochs, _BATCH_SIZE, learning_rate=0.05)
    with limit_to_single_thread():
        fit_network(network, compute_loss, [bands, targets], schedule, seed=seed)
    return network_to_onnx(network, {INPUT_NAME: bands[:2]}, [OUTPUT_NAME])
