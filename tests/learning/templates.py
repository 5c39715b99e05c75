"""Exports the package's ONNX templates. After a change to a network: python -m tests.learning.templates"""

import numpy as np
import torch

from estimation.force.gated_filters import GATE_COUNT, FilterBank
from estimation.force.rfadnn import Rfadnn
from labeling.network import TEMPLATE_PATH, Network
from labeling.segments import POINT_COUNT
from labeling.shapes import NetworkInputs
from labeling.stored_format import ATTENTION_OUTPUT, LOGIT_OUTPUT, encode_network_inputs
from learning.export import export_template

AXIS_COUNTS = (1, 2, 3)


def export_labeler_template():
    inputs = encode_network_inputs(NetworkInputs(torch.zeros(2, 3, POINT_COUNT), torch.zeros(2, 2)))
    return export_template(Network(), inputs, [LOGIT_OUTPUT, ATTENTION_OUTPUT])


def build_rfadnn(axis_count):
    weights = np.zeros((GATE_COUNT, axis_count * POINT_COUNT + 1))
    return Rfadnn(FilterBank(weights, np.zeros(GATE_COUNT), np.ones(GATE_COUNT)))


if __name__ == "__main__":
    TEMPLATE_PATH.write_bytes(export_labeler_template())
    for network in map(build_rfadnn, AXIS_COUNTS):
        network.template_path.write_bytes(network.export_template())
