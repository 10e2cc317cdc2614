"""What a deck that runs a user's model would say of itself."""

from pathlib import Path
from typing import NamedTuple

from onnx import ModelProto

from deckpilot.errors import DeckpilotError, naming
from deckpilot.firmware.config import can_follow, traits_of
from deckpilot.firmware.messages import Trait
from deckpilot.firmware.wifi import build_id_of
from deckpilot.graph.onnx.file import signature_of
from deckpilot.host.flash import read_image


class Expected(NamedTuple):
    traits: Trait
    build_id: str | None  # known only of a build folder


def expected_of(path: Path, model: ModelProto) -> Expected:
    """`model` was loaded from `path`. It is refused if the follower cannot fly it."""
    with naming(path):
        signature = signature_of(model)
        if not can_follow(signature):
            raise DeckpilotError(
                "it gives no pose in metres from the deck's camera; use one that does"
            )
    return Expected(traits_of(signature), build_id_of(read_image(path)) if path.is_dir() else None)
