"""A deck's predictions and frames outside a flight: `deckpilot.Deck`, `listen` and `record`."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from deckpilot.errors import DeckpilotError
from deckpilot.firmware.messages import Prediction, Trait
from deckpilot.host.deck import Deck, Frame
from deckpilot.host.drone import MessageLink
from deckpilot.host.flight_log.entries import Picture, Result, Tap
from deckpilot.host.results import ResultLink, maps_of

if TYPE_CHECKING:
    from deckpilot.host.results.model import KnownModel

POLL_SECONDS = 0.005
_WATCHED_FRAME_RATE = 10.0


class Connection:
    """The link reconnects by itself, and what was asked of the deck is asked again.

    `patience` is the silence that ends an iteration; by default, what a working deck needs.
    `tap` is told what the deck sees. A connection without `results` holds no inference up.
    """

    def __init__(
        self,
        link: MessageLink,
        model: "KnownModel | None" = None,
        *,
        patience: float | None = None,
        tap: Tap | None = None,
        clock: Callable[[], float] = time.perf_counter,
        results: bool = True,
    ) -> None:
        self.results = ResultLink(link, model)
        self.conversation = Deck(self.results if results else link, clock)
        self._patience, self._tap, self._clock, self._start = patience, tap, clock, clock()
        self._rate: float | None = _WATCHED_FRAME_RATE if tap else None

    @property
    def names(self) -> Sequence[str]:
        """The outputs', once the deck has told them. Long results have them only from the model."""
        if self.results.model:
            return self.results.model.names
        return () if self.results.is_long else self.conversation.output_names or ()

    def send_attitude(self, pitch: float, roll: float) -> None:
        """Of this moment, in radians. Pitch is positive with the camera looking down."""
        self.conversation.send_attitude(pitch, roll)

    def age(self, prediction: Prediction) -> float:
        """Seconds since its exposure. NaN until an attitude has been sent."""
        return self.conversation.age(prediction)

    def stream_frames(self, rate: float) -> None:
        """From now on `poll` gives about so many frames a second too."""
        if not 0 <= rate < math.inf:
            raise DeckpilotError(f"the rate is {rate}; give frames a second, or 0 for none")
        self._rate = rate
        if not rate:
            self.conversation.end_stream()

    def record_frames(self, every: int) -> None:
        """At most every nth, even if predictions must wait while one is sent."""
        self._rate = None
        self.conversation.stream_every, self.conversation.is_recording = every, True

    def poll(self) -> list[Prediction | Frame]:
        """What has come since the last call, without waiting. Call it at least once a second."""
        deck = self.conversation
        if self._rate and deck.status:
            deck.stream_at(self._rate)
        arrivals = deck.poll()
        for arrival in arrivals if self._tap else []:
            self._tell(arrival)
        return arrivals

    def predictions(self) -> Iterator[Prediction]:
        """Each one as it comes."""
        return (one for one in self._arrivals(Prediction) if isinstance(one, Prediction))

    def frames(self, rate: float = 10.0) -> Iterator[Frame]:
        """About so many a second. `poll` gives them together with their predictions."""
        self.stream_frames(rate)
        return (one for one in self._arrivals(Frame) if isinstance(one, Frame))

    def end_stream(self) -> None:
        if self.conversation.stream_every:
            self.stream_frames(0)

    def _arrivals(self, awaited: type) -> Iterator[Prediction | Frame]:
        waiting_since = self._clock()
        while True:
            if arrived := [one for one in self.poll() if isinstance(one, awaited)]:
                yield from arrived
                waiting_since = self._clock()
            elif self._clock() - waiting_since < (self._patience or self.results.patience):
                time.sleep(POLL_SECONDS)
            elif awaited is Frame:
                raise DeckpilotError("the deck sent no frame; run `deckpilot doctor`")
            else:
                raise self.results.silence()

    def _tell(self, arrival: Prediction | Frame) -> None:
        now, status = self._clock() - self._start, self.conversation.status
        assert self._tap
        if isinstance(arrival, Frame):
            self._tap(Picture(now, arrival.number, arrival.pixels))
        elif status and arrival.rest:
            is_pose = bool(status.traits & Trait.POSE)
            self._tap(Result.of(now, arrival, self.names, maps_of(arrival), is_pose))
