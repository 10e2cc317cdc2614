"""A real flight's links and pilot in a process of their own, away from the user's controller.

So a controller that holds Python's lock, fills the terminal or kills its process cannot delay a
packet. If the user's process goes, this one lands the drone.
"""

import math
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from deckpilot import children
from deckpilot.controllers import Observation
from deckpilot.controllers.thread import ControllerThread, Reply
from deckpilot.errors import DeckpilotError
from deckpilot.host.flight import real
from deckpilot.host.flight.model import Expected
from deckpilot.host.flight.plan import Ending, FlightPlan, Progress
from deckpilot.host.flight.signals import Interrupts, landing_on_signals
from deckpilot.host.flight_log.entries import Entry, Tap
from deckpilot.host.links import Links

_POLL_SECONDS, _PROGRESS_SECONDS = 0.002, 0.1


@dataclass(frozen=True)
class Order:
    uri: str
    deck: str | None
    plan: FlightPlan
    log: Path
    model: Expected
    follows: bool
    is_live: bool


def fly_apart(
    order: Order, controller: ControllerThread | None, tap: Tap | None
) -> tuple[Ending, Path]:
    """In the user's process. It returns or raises only when the flight is over."""
    child = children.Child(__name__)
    child.send(order)
    try:
        with real.console() as (interrupts, show):
            return _attend(child, controller, interrupts, show, tap)
    finally:
        child.close()
        while child.is_open:
            child.receive()
        child.process.wait()


def _attend(
    child: children.Child,
    controller: ControllerThread | None,
    interrupts: Interrupts,
    show: Callable[[Progress], None],
    tap: Tap | None,
) -> tuple[Ending, Path]:
    told = Interrupts()
    while child.is_open:
        match message := child.receive(_POLL_SECONDS):
            case Progress():
                show(message)
            case (Observation() as now, is_flying) if controller:
                controller.ask(now, is_flying)
            case (Ending() as ending, log):
                return ending, log
            case DeckpilotError() | OSError():
                raise message
            case _ if tap and isinstance(message, Entry):
                tap(message)
        if controller and (reply := controller.reply()):
            child.send(reply)
        if interrupts != told:
            child.send(told := Interrupts(**vars(interrupts)))
    raise DeckpilotError(
        "the flight's own process has died; if the drone still hovers, run `deckpilot fly --land`"
    )


class _User:
    """The user's process, as the flight's sees it."""

    def __init__(self, pipe: children.Pipe, interrupts: Interrupts) -> None:
        self._pipe, self._interrupts, self._replies = pipe, interrupts, deque[Reply]()
        self._shown = -math.inf
        threading.Thread(target=self._listen, daemon=True).start()

    def ask(self, now: Observation, is_flying: bool) -> None:
        self._pipe.send((now, is_flying))

    def reply(self) -> Reply | None:
        return self._replies.popleft() if self._replies else None

    def show(self, progress: Progress) -> None:
        if progress.time - self._shown > _PROGRESS_SECONDS:
            self._shown = progress.time
            self._pipe.send(progress)

    def _listen(self) -> None:
        while message := self._pipe.receive():
            if isinstance(message, Reply):
                self._replies.append(message)
            else:
                self._interrupts.land |= message.land
                self._interrupts.cut_motors |= message.cut_motors
        self._interrupts.land = True


def _serve(pipe: children.Pipe, order: Order) -> tuple[Ending, Path]:
    with landing_on_signals() as interrupts, Links(order.uri, order.deck) as links:
        user = _User(pipe, interrupts)
        real.require_ready(links, order.plan, order.model, order.follows)
        return real.fly_and_close(
            links,
            order.plan,
            order.log,
            interrupts,
            user.show,
            counsel=None if order.follows else user,
            model=order.model,
            tap=pipe.send if order.is_live else None,
        )


if __name__ == "__main__":
    user_pipe = children.parent()
    try:
        user_pipe.send(_serve(user_pipe, user_pipe.receive()))
    except (DeckpilotError, OSError) as error:
        user_pipe.send(error)
    user_pipe.close()
