"""Running and scoring any kind of model: checkpoint, ONNX file or build."""
