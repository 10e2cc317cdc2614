"""A link on which every prediction comes with its outputs, however many there are."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.firmware.messages import (
    MapLayout,
    Message,
    Prediction,
    ResultPart,
    ResultsRequest,
    Status,
    StatusRequest,
    Trait,
)
from deckpilot.graph.tensor import Shape
from deckpilot.host.drone import MessageLink
from deckpilot.host.results.parts import LayoutCollector, Map, ResultAssembler

if TYPE_CHECKING:
    from deckpilot.host.results.model import KnownModel

_PATIENCE_SECONDS = 5.0
_SLOWEST_BYTES_PER_SECOND = 8000  # on the UART
_OTHER_MODEL = "the deck runs another model than this one; give the build that you flashed"


@dataclass(frozen=True)
class DensePrediction(Prediction):
    """Its outputs are the model's, if that is known, or else the values of each map in turn."""

    maps: tuple[Map, ...]


def maps_of(prediction: Prediction) -> tuple[Map, ...]:
    return prediction.maps if isinstance(prediction, DensePrediction) else ()


class ResultLink:
    """Wraps a link for `Deck`, and asks for long results whenever that asks for the status.

    `model` must be the one on the deck. It is needed only for the floats that follow dense maps.
    """

    def __init__(self, link: MessageLink, model: "KnownModel | None" = None) -> None:
        self.model = model
        self._has_lone_parts = False  # since the last whole result
        self._link, self._layout = link, LayoutCollector()
        self._status: Status | None = None
        self._assembler: ResultAssembler | None = None

    @property
    def is_long(self) -> bool:
        return self._status is not None and _is_long(self._status)

    @property
    def map_shapes(self) -> list[Shape]:
        """Complete from the first prediction on."""
        return self._layout.map_shapes

    @property
    def patience(self) -> float:
        """The seconds within which a working deck gives a prediction."""
        return _PATIENCE_SECONDS + self._layout.link_bytes / _SLOWEST_BYTES_PER_SECOND

    def silence(self) -> DeckpilotError:
        if self._has_lone_parts:
            return DeckpilotError("no result of the deck's arrived whole; check the link")
        return DeckpilotError("the deck sent no prediction; check its LED, and the address")

    def send(self, message: Message) -> None:
        self._link.send(message)
        if isinstance(message, StatusRequest) and self.is_long:
            self._ask()

    def receive(self) -> list[Message]:
        return [taken for message in self._link.receive() if (taken := self._take(message))]

    def _ask(self) -> None:
        layout = self._layout
        self._link.send(ResultsRequest(layout.model_id) if layout.is_whole else layout.request)

    def _take(self, message: Message) -> Message | None:
        match message:
            case Status():
                self._take_status(message)
            case MapLayout():
                self._take_layout(message)
            case Prediction(rest=b""):
                if self._assembler:
                    self._assembler.begin(message)
                return None
            case Prediction() if self.model:
                if len(message.outputs) != len(self.model.names):
                    raise DeckpilotError(_OTHER_MODEL)
            case ResultPart() if self._assembler:
                whole = self._assembler.add(message)
                self._has_lone_parts = not whole
                return self._with_outputs(*whole) if whole else None
        return message

    def _take_status(self, status: Status) -> None:
        earlier, self._status = self._status, status
        if earlier:
            if earlier.build_id != status.build_id and (_is_long(earlier) or self.is_long):
                raise DeckpilotError("the deck has been flashed with another build; start again")
        elif self.model and (self.model.id is not None) != self.is_long:
            raise DeckpilotError(_OTHER_MODEL)
        elif self.is_long:
            self._ask()

    def _take_layout(self, part: MapLayout) -> None:
        if not self._layout.add(part):
            return
        if self._layout.is_whole:
            if self.model and self.model.id != self._layout.model_id:
                raise DeckpilotError(_OTHER_MODEL)
            self._assembler = ResultAssembler(self._layout.result_bytes)
        self._ask()

    def _with_outputs(self, prediction: Prediction, data: bytes) -> Prediction:
        if not (maps := self._layout.maps_in(data)):
            return replace(prediction, rest=data)
        if self.model:
            outputs = self.model.outputs(maps, prediction)
        else:
            outputs = np.concatenate([map_.values for map_ in maps], axis=None)
        filled = replace(prediction, rest=outputs.astype("<f4").tobytes())
        return DensePrediction(**vars(filled), maps=maps)


def _is_long(status: Status) -> bool:
    return bool(status.traits & Trait.LONG_RESULT)
