"""The integer network: its representation, arithmetic and ONNX form."""
