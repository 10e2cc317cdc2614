"""Saving the deck's frames, each with the moment of its exposure and the attitude then."""

import math
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from deckpilot.data.recording import RecordingWriter
from deckpilot.errors import DeckpilotError
from deckpilot.firmware.frames import FrameAssembler
from deckpilot.firmware.messages import Attitude, FramePart, Prediction, SetStream, Status
from deckpilot.host.drone import Deck, Drone
from deckpilot.host.flight import micros

_TICK_SECONDS = 0.02
_ASKING_SECONDS = 0.25  # asking again renews a stream that a lost link has ended
_PATIENCE_SECONDS = 10.0  # the UART takes over 2 s for a frame
_KEPT_UNPAIRED = 1024


@dataclass(frozen=True)
class RecordResult:
    frames: int
    skipped: int  # frames that came without their time or attitude
    seconds: float


def record(
    drone: Drone,
    deck: Deck,
    folder: Path,
    seconds: float = math.inf,
    every: int = 1,
    watch: Callable[[RecordResult], None] = lambda _: None,
) -> RecordResult:
    """Saves at most every nth frame until `seconds` are over or Ctrl-C. It never flies."""
    recorder = _Recorder(drone, deck, folder, every)
    try:
        with recorder.writer, suppress(KeyboardInterrupt):
            while recorder.time < seconds:
                recorder.step()
                watch(recorder.result)
    except OSError as error:
        raise recorder.failure(f"writing failed ({error.strerror})", "check the disk") from error
    finally:
        deck.send(SetStream(0))
    if not recorder.writer.frames:
        raise recorder.silence()
    return recorder.result


class _Recorder:
    def __init__(self, drone: Drone, deck: Deck, folder: Path, every: int) -> None:
        self.drone, self.deck, self.folder, self.every = drone, deck, folder, every
        self.start, self.clock_id = drone.now(), secrets.randbits(32)
        self.writer = RecordingWriter(folder, time.time())
        self.assembler = FrameAssembler()
        self.status: Status | None = None
        # A frame's time and attitude come in its prediction, before or after its pixels.
        self.pixels: dict[int, NDArray[np.uint8]] = {}
        self.predictions: dict[int, Prediction] = {}
        self.received, self.asked, self.saved = 0, -math.inf, 0.0

    @property
    def time(self) -> float:
        return self.drone.now() - self.start

    @property
    def result(self) -> RecordResult:
        return RecordResult(self.writer.frames, self.received - self.writer.frames, self.time)

    def step(self) -> None:
        if state := self.drone.next_state(_TICK_SECONDS):
            now, estimated = self.time, state.time - self.start
            age = micros(max(now - estimated, 0))
            self.deck.send(Attitude(self.clock_id, micros(now), age, state.pitch, state.roll))
            self.writer.add_attitude(estimated, state.yaw, state.pitch, state.roll)
        if self.time - self.asked > _ASKING_SECONDS:
            self.deck.send(SetStream(self.every))
            self.asked = self.time
        for message in self.deck.receive():
            if isinstance(message, Status):
                self.status = message
            elif isinstance(message, Prediction):
                self.predictions[message.frame] = message
                self._pair(message.frame)
            elif isinstance(message, FramePart):
                pixels = self.assembler.add(message)
                if pixels is not None:
                    self.received += 1
                    self.pixels[message.frame] = pixels
                    self._pair(message.frame)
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
            if (status := self.status) and not prediction.flags:
                now = self.saved = self.time
                age = ((micros(now) - prediction.peer_exposed_us + 2**31) % 2**32 - 2**31) / 1e6
                attitude = prediction.pitch, prediction.roll
                self.writer.add_frame(pixels, now - age, attitude, status.exposure_us, status.gain)
        for waiting in self.pixels, self.predictions:
            if len(waiting) > _KEPT_UNPAIRED:
                del waiting[next(iter(waiting))]
