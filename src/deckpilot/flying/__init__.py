"""`deckpilot.rehearse` and `deckpilot.fly`: one model, controller and settings for both."""

import shutil
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from deckpilot.controllers import Controller
from deckpilot.controllers.thread import ControllerThread, running
from deckpilot.errors import DeckpilotError
from deckpilot.flying.choice import AnyModel, Choice, choose
from deckpilot.host.flight import real
from deckpilot.host.flight.apart import Order, fly_apart
from deckpilot.host.flight.plan import Ending, Progress, Settings
from deckpilot.host.links import Links
from deckpilot.live import LiveView

if TYPE_CHECKING:
    from deckpilot.dronesim.faults import Fault
    from deckpilot.dronesim.flight import Flight
    from deckpilot.dronesim.layout import Room

FileName = str | PathLike[str]


@dataclass(frozen=True)
class RealFlight:
    ended: str  # landed, refused, link lost, motors cut or crashed
    reason: str
    log: Path
    traceback: str | None = None  # of a controller that failed
    notes: tuple[str, ...] = ()

    def summary(self) -> dict[str, str]:
        return {"ended": self.ended, "reason": self.reason, "log": str(self.log)}

    def report(self, page: FileName) -> Path:
        """Writes one HTML page."""
        from deckpilot.host.flight_log.report import report_flight  # matplotlib loads slowly

        report_flight(self.log, Path(page))
        return Path(page)


def rehearse(
    model: AnyModel | None = "default",
    controller: Controller | str = "follow",
    *,
    scenario: "str | Room | None" = None,
    seed: int = 0,
    lab: bool = False,
    firmware: bool = False,
    multiranger: bool = False,
    faults: "Sequence[Fault]" = (),
    log: FileName | None = None,
    live: bool = False,
    **settings: Unpack[Settings],
) -> "Flight":
    """One flight in simulated time. A `model` of None gives the nearest head's true pose.

    Without `log`, one is kept for as long as the result is.
    """
    choice = choose(model, controller, settings, live=live)
    with ExitStack() as unless_flown:
        scratch = tempfile.mkdtemp(prefix="deckpilot-")
        unless_flown.callback(shutil.rmtree, scratch, ignore_errors=True)
        path = Path(scratch, "rehearsal.csv") if log is None else Path(log)
        flight = rehearsed(
            choice,
            scenario,
            seed,
            path,
            lab=lab,
            firmware=firmware,
            multiranger=multiranger,
            faults=faults,
        )
        weakref.finalize(flight, unless_flown.pop_all().close)
    tell(flight.traceback, flight.notes)
    return flight


def rehearsed(
    choice: Choice,
    scenario: "str | Room | None",
    seed: int,
    log: Path | None,
    *,
    lab: bool = False,
    firmware: bool = False,
    multiranger: bool = False,
    faults: "Sequence[Fault]" = (),
    watch: Callable[[Progress], None] = lambda _: None,
) -> "Flight":
    # Imported here, since a real flight needs no renderer.
    from deckpilot.dronesim.crazyflie import Crazyflie
    from deckpilot.dronesim.decks import Firmware
    from deckpilot.dronesim.faults import check_faults
    from deckpilot.dronesim.flight import simulate

    check_faults(faults)
    if firmware and not choice.folder:
        raise DeckpilotError("--firmware needs a build folder; make one with `deckpilot build`")
    view, began = LiveView("Rehearsal") if choice.is_live else None, list[float]()

    def keep_pace(progress: Progress) -> None:
        if view:
            began[:] = began or [time.monotonic() - progress.time]
            time.sleep(max(began[0] + progress.time - time.monotonic(), 0))
        watch(progress)

    return simulate(
        Firmware(choice.folder) if firmware and choice.folder else choice.onnx,
        scenario or choice.scenario,
        seed,
        choice.plan,
        log,
        faults,
        lab=lab,
        drone=Crazyflie(seed, plain_floor=True, multiranger=multiranger),
        watch=keep_pace,
        controller=choice.controller,
        expected=choice.expected,
        tap=view.show if view else None,
    )


def fly(
    model: AnyModel,
    controller: Controller | str = "follow",
    *,
    uri: str,
    deck: str | None = None,
    log: FileName | None = None,
    live: bool = False,
    **settings: Unpack[Settings],
) -> RealFlight:
    """Runs `doctor`'s checks, and takes off without asking. It returns when the flight is over."""
    choice = choose(model, controller, settings, live=live)
    if not choice.expected:
        raise DeckpilotError("a real flight has no perfect perception; give the deck's model")
    Links(uri, deck).close()  # which checks the addresses, and connects to neither
    view = LiveView("Flight") if live else None
    path, follows = real.dated_log() if log is None else Path(log), choice.controller is None
    order = Order(uri, deck, choice.plan, path, choice.expected, follows, live)
    with running(choice.controller) as thread:
        ending, written = fly_apart(order, thread, view.show if view else None)
    return real_flight(ending, written, thread)


def real_flight(ending: Ending, log: Path, thread: ControllerThread | None) -> RealFlight:
    flight = RealFlight(
        ending.ended, ending.reason, log, thread.traceback if thread else None, ending.notes
    )
    tell(flight.traceback, flight.notes)
    return flight


def tell(traceback: str | None, notes: Sequence[str]) -> None:
    """What went wrong with a controller, once the drone is down."""
    lines = [traceback.rstrip()] if traceback else []
    for line in (*lines, *(f"note: {note}" for note in notes)):
        print(line, file=sys.stderr)
