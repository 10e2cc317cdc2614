"""ONNX files: reading and writing ours, what any file says of itself, and running one."""
