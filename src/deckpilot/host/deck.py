"""The host's side of the conversation with a deck, for flights, checks, recording and listening."""

import math
import secrets
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.firmware.frames import FrameAssembler, pictures_of
from deckpilot.firmware.messages import (
    Attitude,
    Flag,
    FramePart,
    Names,
    Prediction,
    SetCrop,
    SetRecording,
    SetStream,
    Status,
    StatusRequest,
    Trait,
)
from deckpilot.firmware.names import NameCollector
from deckpilot.firmware.native import micros
from deckpilot.host.drone import MessageLink

_ASKING_SECONDS = 0.25  # the deck stops sending to a silent peer
_RETRY_SECONDS = 0.03
_REMEMBERED_REQUESTS = 64
_NAMES_REQUESTS = 4  # an image that answers so many other requests, and not these, has no names


class Frame(NamedTuple):
    number: int  # as in its prediction, which comes before or after it
    pixels: NDArray[np.uint8]  # grey
    colour: NDArray[np.uint8] | None = None  # (rows, columns, 3), from the colour camera


class Deck:
    """Call `poll` often. No method waits, and times are seconds on `clock`.

    `crop` and `stream_every` are wishes, which are renewed after a lost link or a restart.
    """

    def __init__(self, link: MessageLink, clock: Callable[[], float] = time.perf_counter) -> None:
        self.status: Status | None = None  # None until the deck has answered this connection
        self.round_trips = deque[float](maxlen=_REMEMBERED_REQUESTS)
        self.crop: SetCrop | None = None
        self.stream_every = 0
        self.is_recording = False  # then frames come even if predictions must wait for them
        self._link, self._clock, self._clock_id = link, clock, secrets.randbits(32)
        self._requests, self._asked = dict[int, float](), -math.inf
        self._is_unanswered = False
        self._frames, self._names, self._unnamed = FrameAssembler(), NameCollector(), 0

    @property
    def output_names(self) -> list[str] | None:
        return self._names.names

    @property
    def has_settled_names(self) -> bool:
        """They have come, or never will: images from build folders of version 1 have none."""
        return self.output_names is not None or self._unnamed >= _NAMES_REQUESTS

    @property
    def has_crop(self) -> bool:
        """Whether the deck has confirmed `crop`."""
        status = self.status
        return status is not None and self.crop in (None, SetCrop(status.gimbal, status.crop_row))

    def send_attitude(self, pitch: float, roll: float, estimated: float = math.inf) -> float:
        """Returns the age that it was sent with. By default it is of this moment."""
        now = self._clock()
        age = max(now - estimated, 0)
        self._link.send(Attitude(self._clock_id, micros(now), micros(age), pitch, roll))
        return age

    def age(self, prediction: Prediction) -> float:
        """Since its exposure. NaN before the deck has had an attitude, which brings the clock."""
        if prediction.flags & Flag.NO_PEER_CLOCK:
            return math.nan
        return math.remainder(micros(self._clock()) - prediction.peer_exposed_us, 2**32) / 1e6

    def poll(self) -> list[Prediction | Frame]:
        """What has come since the last call, from the deck's first answer on."""
        now, arrivals = self._clock(), list[Prediction | Frame]()
        if now - self._asked > _ASKING_SECONDS:
            self._ask(now)
        for message in self._link.receive():
            if isinstance(message, Status):
                self._take_status(message, now)
            elif isinstance(message, Names):
                self._take_names(message)
            elif isinstance(message, Prediction):
                arrivals += [message] if self.status else []
                self._ask_again(now)
            elif isinstance(message, FramePart) and self.status:
                arrivals += self._take_part(message, self.status)
        return arrivals

    def stream_at(self, rate: float) -> None:
        """About so many frames a second. The deck must have answered."""
        assert self.status
        self.stream_every = min(max(round(self.status.frame_rate / rate), 1), 255) if rate else 0

    def end_stream(self) -> None:
        self.stream_every = 0
        self._link.send(SetStream(0))

    def _ask(self, now: float) -> None:
        token = secrets.randbits(32)
        self._requests[token] = self._asked = now
        self._is_unanswered = True
        if len(self._requests) > _REMEMBERED_REQUESTS:
            del self._requests[next(iter(self._requests))]
        self._link.send(StatusRequest(token))
        if not self.has_settled_names:
            self._link.send(self._names.request)
        if self.crop and not self.has_crop:
            self._link.send(self.crop)
        if self.stream_every:
            is_short = self.status and self.status.traits & Trait.SHORT_OF_FRAMES
            kind = SetRecording if is_short and self.is_recording else SetStream
            self._link.send(kind(self.stream_every))

    def _ask_again(self, now: float) -> None:
        """A deck that streams its weights hears the UART only just after a prediction."""
        if self._is_unanswered and now - self._asked > _RETRY_SECONDS:
            self._ask(now)
            self._is_unanswered = False

    def _take_part(self, part: FramePart, status: Status) -> list[Frame]:
        frame = self._frames.add(part)
        return [] if frame is None else [Frame(part.frame, *pictures_of(frame, status.traits))]

    def _take_names(self, names: Names) -> None:
        before, self._unnamed = self._names.request, 0
        self._names.add(names)
        if self.output_names is None and self._names.request != before:
            self._link.send(self._names.request)

    def _take_status(self, status: Status, now: float) -> None:
        asked = self._requests.pop(status.token, None)
        if asked is not None:
            self.round_trips.append(now - asked)
            self._unnamed += 1
            self._is_unanswered = False
        if asked is not None or self.status:
            self.status = status
