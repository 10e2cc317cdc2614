"""From a PyTorch model to a Crazyflie that follows a person. Start with `deckpilot.load`."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    # On first use, so that the command line starts without NumPy.
    if name in ("load", "Model", "Build", "DeckpilotError"):
        return getattr(import_module("deckpilot.api"), name)
    if name == "Deck":
        return import_module("deckpilot.client").DeckClient
    raise AttributeError(f"module 'deckpilot' has no attribute {name!r}")
