"""Three AI-decks with one interface: a model in the loop, the firmware image, or the truth."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from onnx import ModelProto

from deckpilot import geometry
from deckpilot.dronesim.emulated_deck import FRAME_RATE, EmulatedDeck, Pixels
from deckpilot.dronesim.model_deck import ModelDeck
from deckpilot.dronesim.world import World
from deckpilot.firmware.messages import Message, SetCamera, Trait
from deckpilot.firmware.simulated import RunningImage
from deckpilot.geometry import turned
from deckpilot.graph.signature import POSE, PRESENCE

__all__ = [
    "Firmware",
    "FirmwareDeck",
    "ModelDeck",
    "Perception",
    "PerfectDeck",
    "WorldDeck",
    "deck_for",
]


class WorldDeck(Protocol):
    """Step the world first, then advance the deck to the world's time."""

    camera_stalled: bool

    def send(self, message: Message) -> None: ...

    def receive(self) -> list[Message]: ...

    def advance(self, time: float) -> None: ...


@dataclass(frozen=True)
class Firmware:
    """A build folder whose flash image is to run."""

    folder: Path


Perception = ModelProto | Firmware | None  # None is perfect


def deck_for(perception: Perception, world: World) -> WorldDeck:
    if isinstance(perception, Firmware):
        return FirmwareDeck(world, perception.folder)
    return PerfectDeck(world) if perception is None else ModelDeck(world, perception)


class PerfectDeck(EmulatedDeck):
    """The true pose of the nearest head whose centre is in the crop, with the usual delays."""

    def __init__(self, world: World) -> None:
        names = [f"{output.name}\0".encode() for output in (*POSE, PRESENCE)]
        super().__init__(world, Trait.POSE | Trait.PRESENCE | Trait.TAKES_PITCH, names)

    def predict(
        self, time: float, pixels: Pixels, pitch: float, roll: float, crop_row: int
    ) -> Sequence[float]:
        time, state = self.world.seen_from(time)
        (rows, columns), seen = geometry.INPUT_SIZE, []
        for head, heading in self.world.heads(time, hidden=False):
            x, y, z = (a - b for a, b in zip(head, state.position, strict=True))
            position = *turned(x, y, -state.yaw), z
            row, column = geometry.project(position, state.pitch, state.roll)
            if 0 <= row - crop_row <= rows and 0 <= column <= columns:
                phi = math.remainder(heading - state.yaw - math.pi, math.tau)
                seen.append([*position, phi, 1.0])
        return min(seen, key=lambda pose: math.hypot(*pose[:2]), default=[0.0] * 5)


class FirmwareDeck:
    """The flash image on the simulated chip, booted before the world's time goes on."""

    def __init__(self, world: World, folder: Path) -> None:
        self._image = RunningImage(folder, lighthouse=world.drone.has_lighthouse)
        self._inbox = list[Message]()
        self._image.boot()
        self._image.send(SetCamera(FRAME_RATE, 0, 0))
        self._image.run(0.02)
        self._time, ahead = world.time, self._image.deck.time - world.time
        self._image.deck.scene = lambda exposure: world.frame(exposure.time - ahead)

    @property
    def camera_stalled(self) -> bool:
        return self._image.deck.camera_stalled

    @camera_stalled.setter
    def camera_stalled(self, stalled: bool) -> None:
        self._image.deck.camera_stalled = stalled

    def send(self, message: Message) -> None:
        self._image.send(message)

    def receive(self) -> list[Message]:
        messages, self._inbox = self._inbox, []
        return messages

    def advance(self, time: float) -> None:
        self._inbox += [message for _, message in self._image.run(time - self._time)]
        self._time = time
