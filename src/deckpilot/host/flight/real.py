"""What surrounds a real flight: the checks before it, the keys, the status line and the verdict."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from deckpilot.controllers.thread import Counsel
from deckpilot.errors import DeckpilotError
from deckpilot.firmware.follower.binding import check_deck, duration_of
from deckpilot.firmware.pilot.settings import HIGHEST_FLOOR
from deckpilot.host.doctor import Check, examine, require_passed
from deckpilot.host.flight import Ending, FlightPlan, Progress, fly
from deckpilot.host.flight.model import Expected
from deckpilot.host.flight.seat import ENDED_BY_CONTROLLER
from deckpilot.host.flight.signals import Interrupts, landing_on_signals
from deckpilot.host.flight.status_line import StatusLine
from deckpilot.host.flight.steering import Steering
from deckpilot.host.flight.stop_key import STOP_KEY, cutting_motors_on_key
from deckpilot.host.flight_log import FlightLog
from deckpilot.host.flight_log.entries import Tap
from deckpilot.host.links import Links
from deckpilot.host.links.drone import DroneLink
from deckpilot.host.links.telemetry import Info

ORDINARY_REASONS = (
    "the time is up",
    "asked to stop",
    "the person stayed lost",
    "somebody came too near",
    ENDED_BY_CONTROLLER,
)
_CONFIRMATION_SECONDS = 2.0
_SINKING_SPEED, _HEIGHT_NOISE, _RESTING_SECONDS = 0.3, 0.03, 2.5
_LINK_SECONDS = 1.0
_KEYS = f"Ctrl-C lands, {STOP_KEY} cuts motors"


def require_ready(
    links: Links,
    plan: FlightPlan,
    model: Expected | None,
    follows: bool,
    show: Callable[[list[Check]], None] = lambda _: None,
) -> None:
    """`model` is what the deck should be running, if one was named."""
    examination = examine(links, model.build_id if model else None, plan.settings)
    show(examination.checks)
    require_passed(examination.checks)
    assert examination.status
    if model and not model.is_running(examination.status.traits):
        raise DeckpilotError("the deck runs another kind of model than yours; flash it first")
    if follows:
        check_deck(examination.status, plan.blind_seconds)


def describe_plan(plan: FlightPlan, follows: bool) -> str:
    settings = plan.settings
    seconds, offset = duration_of(settings, plan.blind_seconds), settings.height_offset
    height = f"{abs(offset):g} m {'above' if offset > 0 else 'below'}" if offset else "level with"
    task = f"It will rise to {settings.take_off_height:g} m, then fly as the controller wishes"
    way = "The pilot sees neither walls nor people: clear all of that space."
    if follows:
        task = (
            f"Stand {plan.start_distance:g} m in front of the drone. It will wait at "
            f"{settings.take_off_height:g} m until it sees you,\nthen follow "
            f"{settings.distance:g} m away and {height} your head"
        )
        way = (
            "It circles and backs where its camera does not look: clear all of that space."
            if settings.roam
            else "It flies towards you and back the same way: keep that way clear of furniture."
        )
    return (
        f"{task}, at up to {settings.max_speed:g} m/s,\nwithin "
        f"{settings.fence:g} m of where it stands and below {settings.ceiling:g} m, "
        f"{f'for {seconds:g} s' if seconds else 'until you stop it'}.\n{way}\n"
        f"Ctrl-C lands. {STOP_KEY} cuts the motors, and the drone falls."
    )


def dated_log() -> Path:
    return Path(time.strftime("flight-%Y%m%d-%H%M%S.csv"))


@contextmanager
def console() -> Iterator[tuple[Interrupts, Callable[[Progress], None]]]:
    """The signals, the emergency stop's key and the status line."""
    with (
        landing_on_signals() as interrupts,
        cutting_motors_on_key(interrupts) as has_keyboard,
        closing(StatusLine(_KEYS if has_keyboard else "")) as line,
    ):
        yield interrupts, line.show


def fly_and_close(
    links: Links,
    plan: FlightPlan,
    log_path: Path,
    interrupts: Interrupts,
    watch: Callable[[Progress], None],
    *,
    counsel: Counsel | None,
    model: Expected | None,
    tap: Tap | None,
) -> tuple[Ending, Path]:
    drone, deck = links.drone, links.deck
    if isinstance(links.deck_address, str):  # a frame would block the UART for over 2 s
        plan = replace(plan, frames=0)
    with links, FlightLog(log_path, tap) as log:
        began = drone.now()
        ending = fly(drone, deck, plan, log, interrupts, watch, counsel=counsel, model=model)
        needs_confirming = ending.ended not in ("refused", "link lost")
        if needs_confirming and drone.round_trip(_CONFIRMATION_SECONDS) is None:
            ending = Ending("link lost", f"the drone did not confirm the stop ({ending.reason})")
            log.event(drone.now() - began, f"ended {ending.ended}: {ending.reason}")
    if log.problem and _is_ordinary(ending):
        ending = replace(ending, reason=f"the log failed ({log.problem}), after {ending.reason}")
    return ending, log.path


def _is_ordinary(ending: Ending) -> bool:
    return ending.reason.partition(":")[0] in ORDINARY_REASONS


def require_ordinary(ending: Ending, log_path: Path) -> None:
    if ending.ended == "link lost":
        raise DeckpilotError(
            f"link lost: {ending.reason}; if the drone still hovers, repeat the command with "
            f"--land; see {log_path}"
        )
    if ending.ended != "landed" or not _is_ordinary(ending):
        raise DeckpilotError(
            f"{ending.ended}: {ending.reason}; see {log_path}, and run `deckpilot doctor`"
        )


def land_hovering(drone: DroneLink) -> Ending:
    """Lands a drone that a lost link has left with its high-level commander.

    Nothing says where its floor is, so it is told to sink until it no longer does.
    """
    state = lowest = drone.next_state(_CONFIRMATION_SECONDS)
    if state and not drone.telemetry.supervisor & Info.FLYING:
        raise DeckpilotError("the drone is not flying, so there is nothing to land")
    steering, heard = Steering(drone, -HIGHEST_FLOOR), drone.now()
    try:
        while state and lowest and max(drone.now() - heard, steering.unanswered) < _LINK_SECONDS:
            if abs(state.position[2] - lowest.position[2]) > _HEIGHT_NOISE:
                lowest = state
            if state.time - lowest.time > _RESTING_SECONDS and not steering.unanswered:
                steering.secure()
                drone.stop()
                return Ending("landed", "asked to stop")
            steering.steer(state, (0, 0, -_SINKING_SPEED), 0)
            if newer := drone.next_state(min(steering.patience, 0.02)):
                state, heard = newer, drone.now()
    finally:
        steering.secure()
    raise DeckpilotError("the link was lost before the drone had landed; move closer, and repeat")
