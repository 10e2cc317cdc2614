"""Saving the deck's frames, each with the moment of its exposure and the attitude then."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from deckpilot.data.recording import RecordingWriter
from deckpilot.errors import DeckpilotError
from deckpilot.firmware.messages import Prediction
from deckpilot.host.deck import Deck
from deckpilot.host.drone import Drone, MessageLink

_TICK_SECONDS = 0.02
_PATIENCE_SECONDS = 15.0  # the UART takes 12 s for the largest frame
_KEPT_UNPAIRED = 1024


@dataclass(frozen=True)
class RecordResult:
    frames: int
    skipped: int  # frames that came without their time or attitude
    seconds: float


def record(
    drone: Drone,
    link: MessageLink,
    folder: Path,
    seconds: float = math.inf,
    every: int = 1,
    watch: Callable[[RecordResult], None] = lambda _: None,
) -> RecordResult:
    """Saves at most every nth frame until `seconds` are over or Ctrl-C. It never flies."""
    deck = Deck(link, drone.now)
    deck.stream_every, deck.is_recording = every, True
    recorder = _Recorder(drone, deck, folder)
    try:
        with recorder.writer, suppress(KeyboardInterrupt):
            while recorder.time < seconds:
                recorder.step()
                watch(recorder.result)
    except OSError as error:
        raise recorder.failure(f"writing failed ({error.strerror})", "check the disk") from error
    finally:
        deck.end_stream()
    if not recorder.writer.frames:
        raise recorder.silence()
    return recorder.result


class _Recorder:
    def __init__(self, drone: Drone, deck: Deck, folder: Path) -> None:
        self.drone, self.deck, self.folder, self.start = drone, deck, folder, drone.now()
        self.writer = RecordingWriter(folder, time.time())
        # A frame's time and attitude come in its prediction, before or after its pixels.
        self.pixels: dict[int, NDArray[np.uint8]] = {}
        self.predictions: dict[int, Prediction] = {}
        self.received, self.saved = 0, 0.0

    @property
    def time(self) -> float:
        return self.drone.now() - self.start

    @property
    def result(self) -> RecordResult:
        return RecordResult(self.writer.frames, self.received - self.writer.frames, self.time)

    def step(self) -> None:
        if state := self.drone.next_state(_TICK_SECONDS):
            self.deck.send_attitude(state.pitch, state.roll, state.time)
            self.writer.add_attitude(state.time - self.start, state.yaw, state.pitch, state.roll)
        for arrival in self.deck.poll():
            if isinstance(arrival, Prediction):
                self.predictions[arrival.frame] = arrival
                self._pair(arrival.frame)
            else:
                self.received += 1
                self.pixels[arrival.number] = (
                    arrival.pixels if arrival.colour is None else arrival.colour
                )
                self._pair(arrival.number)
        if self.time - self.saved > _PATIENCE_SECONDS:
            raise self.silence()

    def silence(self) -> DeckpilotError:
        cause = "the frames or the attitude stopped" if self.received else "the deck sent no frames"
        return self.failure(cause, "run `deckpilot doctor`")

    def failure(self, cause: str, remedy: str) -> DeckpilotError:
        frames = self.writer.frames
        kept = f"the {frames:,} frames before are kept" if frames else "nothing was recorded"
        return DeckpilotError(f"{self.folder}: {cause}, and {kept}; {remedy}")

    def _pair(self, number: int) -> None:
        if number in self.pixels and number in self.predictions:
            pixels, prediction = self.pixels.pop(number), self.predictions.pop(number)
            if (status := self.deck.status) and not prediction.flags:
                self.saved = self.time
                exposed = self.saved - self.deck.age(prediction)
                attitude = prediction.pitch, prediction.roll
                self.writer.add_frame(pixels, exposed, attitude, status.exposure_us, status.gain)
        for waiting in self.pixels, self.predictions:
            if len(waiting) > _KEPT_UNPAIRED:
                del waiting[next(iter(waiting))]
