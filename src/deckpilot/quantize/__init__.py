"""From a float ONNX graph to an integer network."""
