import numpy as np
import onnx
import pytest
import torch

from labeling.network import TEMPLATE_PATH, Network
from labeling.segments import POINT_COUNT
from learning.export import fill_template
from learning.model_file import open_session
from tests.learning.templates import AXIS_COUNTS, build_rfadnn, export_labeler_template


def assert_template_equals_network(path, network, *row_shapes):
    torch.manual_seed(0)
    for tensor in network.state_dict().values():
        tensor.normal_(0, 0.2)
    session = open_session(fill_template(path.read_bytes(), network))
    inputs = [torch.randn(50, *shape) for shape in row_shapes]
    feed = {entry.name: tensor.numpy() for entry, tensor in zip(session.get_inputs(), inputs, strict=True)}
    for actual, expected in zip(session.run(None, feed), network(*inputs), strict=True):
        np.testing.assert_allclose(actual, expected.detach(), rtol=1e-3, atol=1e-4)


def test_the_labelers_template_gives_torchs_results():
    assert_template_equals_network(TEMPLATE_PATH, Network(), (3, POINT_COUNT), (2,))


@pytest.mark.parametrize("axis_count", AXIS_COUNTS)
def test_an_rfadnn_template_gives_torchs_results(axis_count):
    network = build_rfadnn(axis_count)
    assert_template_equals_network(network.template_path, network, (axis_count * POINT_COUNT,), (4,))


def test_the_templates_equal_a_fresh_export():
    rfadnn = build_rfadnn(2)
    exported = {TEMPLATE_PATH: export_labeler_template(), rfadnn.template_path: rfadnn.export_template()}
    for path, template in exported.items():
        assert onnx.load(path).graph == onnx.load_from_string(template).graph, path
