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
from deckpilot.firmware.messages import Flag, Prediction
from deckpilot.host.connection import POLL_SECONDS, Connection
from deckpilot.host.drone import Drone, MessageLink
from deckpilot.host.flight_log.entries import Tap

_TICK_SECONDS = 0.02
_PATIENCE_SECONDS = 15.0  # the UART takes 12 s for the largest frame
_KEPT_UNPAIRED = 1024


@dataclass(frozen=True)
class RecordResult:
    frames: int
    skipped: int  # frames that came without their time or attitude
    seconds: float


def record(
    drone: Drone | None,
    link: MessageLink,
    folder: Path,
    seconds: float = math.inf,
    every: int = 1,
    watch: Callable[[RecordResult], None] = lambda _: None,
    tap: Tap | None = None,
) -> RecordResult:
    """Saves at most every nth frame until `seconds` are over or Ctrl-C. It never flies.

    Without a drone, the frames have no attitude.
    """
    clock = drone.now if drone else time.perf_counter
    connection = Connection(link, tap=tap, clock=clock, results=False)
    connection.record_frames(every)
    recorder = _Recorder(drone, connection, folder, clock)
    try:
        with recorder.writer, suppress(KeyboardInterrupt):
            while recorder.time < seconds:
                recorder.step()
                watch(recorder.result)
    except OSError as error:
        raise recorder.failure(f"writing failed ({error.strerror})", "check the disk") from error
    finally:
        connection.end_stream()
    if not recorder.writer.frames:
        raise recorder.silence()
    return recorder.result


class _Recorder:
    def __init__(
        self, drone: Drone | None, connection: Connection, folder: Path, clock: Callable[[], float]
    ) -> None:
        self.drone, self.connection, self.deck = drone, connection, connection.conversation
        self.folder, self.clock, self.start = folder, clock, clock()
        self.writer = RecordingWriter(folder, time.time(), has_attitude=drone is not None)
        # A frame's time and attitude come in its prediction, before or after its pixels.
        self.pixels: dict[int, NDArray[np.uint8]] = {}
        self.predictions: dict[int, tuple[Prediction, float]] = {}  # with the time of the exposure
        self.received, self.saved = 0, 0.0

    @property
    def time(self) -> float:
        return self.clock() - self.start

    @property
    def result(self) -> RecordResult:
        return RecordResult(self.writer.frames, self.received - self.writer.frames, self.time)

    def step(self) -> None:
        if not self.drone:
            time.sleep(POLL_SECONDS)
        elif state := self.drone.next_state(_TICK_SECONDS):
            self.deck.send_attitude(state.pitch, state.roll, state.time)
            self.writer.add_attitude(state.time - self.start, state.yaw, state.pitch, state.roll)
        for arrival in self.connection.poll():
            if isinstance(arrival, Prediction):
                self.predictions[arrival.frame] = arrival, self.time - self._age(arrival)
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

    def _age(self, prediction: Prediction) -> float:
        """Only an attitude brings the deck our clock. Without, the link's delay is unknown."""
        if self.drone:
            return self.deck.age(prediction)
        return (prediction.finished_us - prediction.exposed_us) % 2**32 / 1e6

    def _pair(self, number: int) -> None:
        if number in self.pixels and number in self.predictions:
            pixels, (prediction, exposed) = self.pixels.pop(number), self.predictions.pop(number)
            is_flawed = prediction.flags if self.drone else prediction.flags & Flag.REPEATED_FRAME
            if (status := self.deck.status) and not is_flawed:
                self.saved = self.time
                attitude = prediction.pitch, prediction.roll
                self.writer.add_frame(pixels, exposed, attitude, status.exposure_us, status.gain)
        for waiting in self.pixels, self.predictions:
            if len(waiting) > _KEPT_UNPAIRED:
                del waiting[next(iter(waiting))]
