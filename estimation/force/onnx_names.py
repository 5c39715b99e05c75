"""The stored names of a force model's ONNX graphs, and of their inputs and outputs."""

NETWORK, FOREST = "network", "forest"

RESIDUAL, WINDOW, CONDITIONS = "surprise", "window", "conditions"
OUTPUT, FEATURES, ATTENTION = "answer", "features", "attention"
FOREST_INPUT = "X"
