"""TFLite files, translated into standard ONNX without TensorFlow or LiteRT.

A float file becomes a float graph, and a quantised one a QDQ graph with the file's own integers,
scales and zero points. `table.py` has a row for each operator.
"""

from deckpilot.frontends.tflite.file import is_tflite
from deckpilot.frontends.tflite.translate import tflite_to_onnx

__all__ = ["is_tflite", "tflite_to_onnx"]
