"""Trained networks and scikit-learn estimators as ONNX graphs.

A template is a network's graph with a placeholder for each tensor's bytes. Exporting one takes seconds, so
the package holds those of the default networks. `python -m tests.learning.templates` exports them again.
"""

from __future__ import annotations

import hashlib
import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import torch

OPSET = 20

_templates: dict[str, bytes] = {}
"""By traced program, since the folds of a validation differ only in their weights."""


def network_to_onnx(
    network: torch.nn.Module, inputs: Mapping[str, torch.Tensor], outputs: Sequence[str]
) -> bytes:
    """Export `network`, traced on `inputs`. Their first axis is the batch, with at least two rows."""
    return fill_template(export_template(network, inputs, outputs), network)


def fill_template(template: bytes, network: torch.nn.Module) -> bytes:
    """Return `template` with the tensors of `network`. Importing `onnx` for this would take 0.8 s."""
    graph = bytearray(template)
    for name, tensor in network.state_dict().items():
        content = tensor.numpy().tobytes()
        if (offset := template.find(_make_placeholder(name, len(content)))) >= 0:  # or the graph omits it
            graph[offset : offset + len(content)] = content
    return bytes(graph)


def _make_placeholder(tensor_name: str, byte_count: int) -> bytes:
    return hashlib.sha256(tensor_name.encode()).digest().ljust(byte_count, b"\0")[:byte_count]


def export_template(
    network: torch.nn.Module, inputs: Mapping[str, torch.Tensor], outputs: Sequence[str]
) -> bytes:
    import torch

    example = tuple(tensor.clone() for tensor in inputs.values())
    program = torch.export.export(
        network.eval(), example, dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}] * len(example)
    )
    tensors = {**inputs, **network.state_dict()}
    shapes = [(name, tensor.shape[name in inputs :], tensor.dtype) for name, tensor in tensors.items()]
    key = f"{program.graph} {shapes} {outputs}"
    if key not in _templates:
        _templates[key] = _convert_program(program, list(inputs), outputs)
    return _templates[key]


def _convert_program(
    program: torch.export.ExportedProgram, inputs: Sequence[str], outputs: Sequence[str]
) -> bytes:
    """Without optimisation, the initializers are the network's tensors. ONNX Runtime optimises at load."""
    import torch

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It warns of every torchvision operator.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # from torch's own use of pytrees
        converted = torch.onnx.export(
            program,
            input_names=inputs,
            output_names=outputs,
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
    assert converted
    model = converted.model_proto
    graph = model.graph
    # Source paths and symbol names would make a model's identity depend on the installation.
    graph.ClearField("value_info")
    for entry in (graph, *graph.node, *graph.input, *graph.output):
        entry.ClearField("metadata_props")
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    for initializer in graph.initializer:
        assert initializer.name in program.state_dict, f"{initializer.name} must be a parameter or a buffer"
        initializer.raw_data = _make_placeholder(initializer.name, len(initializer.raw_data))
    return model.SerializeToString()


def estimator_to_onnx(estimator: Any, width: int) -> bytes:
    """The input `X` has float32 rows. The last output is the prediction, or the class probabilities."""
    from skl2onnx import to_onnx
    from sklearn.base import is_classifier

    graph = to_onnx(
        estimator,
        np.zeros((1, width), np.float32),
        name="estimator",  # the default is random, and would change the model's identity
        options={"zipmap": False} if is_classifier(estimator) else None,
    )
    return graph.SerializeToString()
