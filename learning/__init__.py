"""What every trained model shares: the training loop, splits, ONNX export and the model file."""
