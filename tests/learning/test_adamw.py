from functools import partial

import torch

from learning.adamw import AdamW
from learning.loop import Schedule, fit_network


def train_weights(optimizer):
    torch.manual_seed(0)
    network, rows = torch.nn.Linear(3, 1), torch.randn(40, 3)
    network.unused = torch.nn.Parameter(torch.ones(2))
    schedule = Schedule(3, 8, 0.1, partial(optimizer, weight_decay=0.5))
    fit_network(network, lambda batch: (network(batch) - 1).square().mean(), [rows], schedule)
    return torch.nn.utils.parameters_to_vector(network.parameters())


def test_adamw_takes_the_steps_of_torchs_optimizer():
    assert torch.equal(train_weights(AdamW), train_weights(partial(torch.optim.AdamW, fused=True)))
