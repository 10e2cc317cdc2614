"""A controller in simulated time."""

from collections.abc import Callable

from deckpilot.controllers import Observation
from deckpilot.controllers.thread import ControllerThread, Reply

# A quicker call counts as instant, so that a seed gives one flight on any computer.
_NOTICED_SECONDS = 0.05


class InStep:
    """The world waits for each answer, and then goes on for as long as that took."""

    def __init__(self, thread: ControllerThread, clock: Callable[[], float]) -> None:
        self._thread, self._clock, self._due = thread, clock, 0.0
        self._reply: Reply | None = None

    def ask(self, now: Observation, is_flying: bool) -> None:
        self._thread.ask(now, is_flying)
        self._reply = self._thread.reply(wait=True)
        seconds = self._reply.seconds if self._reply else 0
        self._due = self._clock() + seconds * (seconds > _NOTICED_SECONDS)

    def reply(self) -> Reply | None:
        return self._reply if self._clock() >= self._due else None
