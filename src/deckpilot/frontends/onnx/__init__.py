"""Reading an ONNX graph of real-valued operators, with or without marks of its quantisation."""

from deckpilot.frontends.onnx.reader import read_graph

__all__ = ["read_graph"]
