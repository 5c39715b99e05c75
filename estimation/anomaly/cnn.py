"""The published convolutional network."""

from functools import partial

import torch
from torch import Tensor, nn

from acquisition.blocks import Floats, Integers
from estimation.classes.model_format import INPUT_NAME, OUTPUT_NAME
from learning.export import network_to_onnx
from learning.loop import Schedule, fit_network, limit_to_single_thread

FILTER_COUNT, EPOCHS, BATCH_SIZE = 30, 160, 128
_MAX_STEP_COUNT = 600


class Cnn(nn.Module):
    """Three padded convolutions, each pooled by four, then dropout and a dense layer.

    It takes images of (channel, frequency, time). A plain signal is an image with one row.
    """

    def __init__(self, images: Tensor, class_count: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(images.mean(dim=(0, 2, 3), keepdim=True))
        self.deviation = nn.Buffer(images.std(dim=(0, 2, 3), keepdim=True).clamp(min=1e-12))
        _, channels, height, width = images.shape
        kernel = (1, 9) if height == 1 else (3, 3)
        self.layers = nn.Sequential()
        for inputs in (channels, FILTER_COUNT, FILTER_COUNT):
            pool = (1, 4) if height == 1 else (2, 2)
            height, width = -(-height // pool[0]), -(-width // pool[1])
            self.layers += nn.Sequential(
                nn.Conv2d(inputs, FILTER_COUNT, kernel, padding=(kernel[0] // 2, kernel[1] // 2)),
                nn.BatchNorm2d(FILTER_COUNT),
                nn.ReLU(),
                nn.MaxPool2d(pool, ceil_mode=True),
            )
        self.layers += nn.Sequential(
            nn.Flatten(), nn.Dropout(0.5), nn.Linear(FILTER_COUNT * height * width, class_count)
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.layers((images - self.centre) / self.deviation)


def fit_cnn(features: Floats, class_indices: Integers, seed: int) -> bytes:
    torch.manual_seed(seed)
    images, targets = torch.from_numpy(features), torch.from_numpy(class_indices)
    network = Cnn(images, int(class_indices.max()) + 1).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def compute_loss(batch: Tensor, expected: Tensor) -> Tensor:
        return nn.functional.cross_entropy(network(batch), expected)

    epochs = min(EPOCHS, -(-_MAX_STEP_COUNT * BATCH_SIZE // len(images)))
    optimizer = partial(torch.optim.RMSprop, alpha=0.9, weight_decay=0.001)
    schedule = Schedule(epochs, BATCH_SIZE, 0.001, optimizer)
    with limit_to_single_thread():
        fit_network(network, compute_loss, [images, targets], schedule, seed=seed)
    return network_to_onnx(network, {INPUT_NAME: images[:2]}, [OUTPUT_NAME])
