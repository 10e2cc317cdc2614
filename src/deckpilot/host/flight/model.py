"""What a deck that runs a user's model would say of itself, and what its outputs are."""

from dataclasses import dataclass, replace
from pathlib import Path

from onnx import ModelProto

from deckpilot.choices import Camera, View
from deckpilot.errors import DeckpilotError
from deckpilot.firmware.config import told_traits, unsuitabilities
from deckpilot.firmware.messages import Trait
from deckpilot.firmware.results import MAX_SHORT_OUTPUTS
from deckpilot.firmware.wifi import build_id_of
from deckpilot.geometry import capture_size
from deckpilot.graph.onnx.file import is_integer_model, signature_of
from deckpilot.graph.onnx.read import network_from_onnx
from deckpilot.host.flash import read_image
from deckpilot.host.results.model import KnownModel

_OF_THE_MODEL = Trait.POSE | Trait.PRESENCE | Trait.TAKES_PITCH | Trait.LONG_RESULT


@dataclass(frozen=True)
class Expected:
    traits: Trait
    names: list[str]
    known: KnownModel | None  # of an int8 model whose results are long
    view: tuple[float, float]  # the middle share of the frame's rows and columns that it sees
    build_id: str | None = None  # known only of a build folder

    def built_in(self, folder: Path) -> "Expected":
        return replace(self, build_id=build_id_of(read_image(folder)))

    def is_running(self, traits: int) -> bool:
        """Whether a deck with these traits could be running it."""
        return self.traits == traits & _OF_THE_MODEL

    def require_pose(self) -> None:
        if Trait.POSE not in self.traits:
            raise DeckpilotError(
                "the model gives no pose in metres from the deck's camera, so it cannot follow; "
                "give another controller, such as --controller hover"
            )


def expected_of(model: ModelProto) -> Expected:
    """It is refused if no deck could give it a picture."""
    signature = signature_of(model)
    if reasons := unsuitabilities(signature, Camera.GREY):
        raise DeckpilotError(f"the model cannot fly: {reasons[0]}")
    known, is_long = None, len(signature.outputs) > MAX_SHORT_OUTPUTS
    if is_integer_model(model) and Trait.POSE not in told_traits(signature, is_long):
        known = KnownModel(network_from_onnx(model))
        is_long = known.id is not None
    view, (_, rows, columns) = (1.0, 1.0), signature.image_shape
    if signature.view is View.MIDDLE and (frame := capture_size((rows, columns), signature.view)):
        view = rows / frame[0], columns / frame[1]
    names = [output.name for output in signature.outputs]
    return Expected(told_traits(signature, is_long), names, known if is_long else None, view)
