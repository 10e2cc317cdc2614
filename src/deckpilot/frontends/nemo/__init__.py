"""NEMO's integer ONNX files."""

from deckpilot.frontends.nemo.reader import is_nemo_model, network_from_nemo
from deckpilot.frontends.nemo.tail import OutputScaling

__all__ = ["OutputScaling", "is_nemo_model", "network_from_nemo"]
