"""What the served simulator shows of itself in the live view, whether or not anybody flies it."""

import math

from deckpilot.dronesim.emulated_deck import EmulatedDeck, Pixels
from deckpilot.dronesim.model_deck import ModelDeck
from deckpilot.dronesim.truth import Truth
from deckpilot.firmware.messages import Prediction, Trait
from deckpilot.host.flight_log.entries import Picture, Result, Row, Tap

_FRAME_SECONDS = 0.099


class Spectator:
    def __init__(self, deck: EmulatedDeck, tap: Tap) -> None:
        self._deck, self._tap, self._shown = deck, tap, -math.inf
        self._truth = Truth(deck.world, self._record, 0)
        self._truth.tell_room()
        deck.spectator = self._see

    def step(self) -> None:
        self._truth.tell()

    def say(self, text: str) -> None:
        self._tap(Row(self._truth.time, "event", (), text))

    def _record(self, time: float, kind: str, *values: float, name: str = "") -> None:
        if kind == "truth":
            true = self._deck.world.drone.true
            self._tap(Row(time, "state", (*values, true.pitch, true.roll)))
        else:
            self._tap(Row(time, kind, values, name))

    def _see(self, prediction: Prediction, pixels: Pixels) -> None:
        deck, time = self._deck, self._truth.time
        names, view = list[str](), (1.0, 1.0)
        if isinstance(deck, ModelDeck):
            names, view = deck.expected.names, deck.expected.view
        self._tap(Result.of(time, prediction, names, deck.maps, Trait.POSE in deck.traits, view))
        if time - self._shown > _FRAME_SECONDS:
            self._shown = time
            self._tap(Picture(time, prediction.frame, pixels()))
