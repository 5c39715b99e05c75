"""Builds an ONNX graph from its text form and its constants."""

from collections.abc import Mapping

import numpy as np

from acquisition.blocks import Floats


def build_onnx_graph(text: str, constants: Mapping[str, Floats]) -> bytes:
    """Return the serialised graph `text`, with `constants` as float32 initializers."""
    from onnx import numpy_helper, parser

    model = parser.parse_model(f'<ir_version: 9, opset_import: ["" : 20]>\n{text}')
    model.graph.initializer.extend(
        numpy_helper.from_array(array.astype(np.float32), name) for name, array in constants.items()
    )
    return model.SerializeToString()
