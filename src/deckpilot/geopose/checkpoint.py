"""A trained network's file, which says how the network is built."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

import torch

from deckpilot.errors import DeckpilotError, naming
from deckpilot.geopose.networks import Design, GeoposeNet
from deckpilot.train.checkpoint import save_tensors

FORMAT_VERSION = 1
_VERSION_KEY = "deckpilot_geopose"
_Network = TypeVar("_Network", bound=GeoposeNet)


def save_network(network: GeoposeNet, path: Path) -> None:
    content = {
        _VERSION_KEY: FORMAT_VERSION,
        "design": asdict(network.design),
        "weights": network.state_dict(),
    }
    save_tensors(content, path)


def load_network(kind: type[_Network], path: Path, device: torch.device) -> _Network:
    """In eval mode. No code in the file is ever run."""
    with naming(path):
        if not path.is_file():
            raise DeckpilotError("there is no such file; give a finished `geopose train` folder")
        try:
            with warnings.catch_warnings(action="ignore"):
                content = torch.load(path, map_location="cpu", weights_only=True)
            version = content[_VERSION_KEY]
            if version == FORMAT_VERSION:
                with torch.device("meta"):  # takes no memory, whatever the file claims
                    network = kind(Design(**content["design"]))
                network.load_state_dict(content["weights"], assign=True)
        except Exception as error:  # torch raises many types for a damaged file
            raise DeckpilotError("it is damaged or not a geopose network; copy it again") from error
        if version != FORMAT_VERSION:
            raise DeckpilotError(f"its format is not version {FORMAT_VERSION}; upgrade deckpilot")
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network.eval()
