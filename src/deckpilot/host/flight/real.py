"""What surrounds a real flight: the checks before it, the keys, the status line and the verdict."""

import time
from contextlib import closing
from pathlib import Path

from deckpilot.errors import DeckpilotError
from deckpilot.firmware.follower.binding import check_deck, duration_of
from deckpilot.firmware.messages import Trait
from deckpilot.firmware.pilot.settings import HIGHEST_FLOOR
from deckpilot.host.doctor import Examination, require_passed
from deckpilot.host.flight import Ending, FlightPlan, fly
from deckpilot.host.flight.signals import landing_on_signals
from deckpilot.host.flight.status_line import StatusLine
from deckpilot.host.flight.steering import Steering
from deckpilot.host.flight.stop_key import STOP_KEY, cutting_motors_on_key
from deckpilot.host.flight_log import FlightLog
from deckpilot.host.links import Links
from deckpilot.host.links.drone import DroneLink
from deckpilot.host.links.telemetry import Info

ORDINARY_REASONS = (
    "the time is up",
    "asked to stop",
    "the person stayed lost",
    "somebody came too near",
)
_CONFIRMATION_SECONDS = 2.0
_SINKING_SPEED, _HEIGHT_NOISE, _RESTING_SECONDS = 0.3, 0.03, 2.5
_LINK_SECONDS = 1.0
_KEYS = f"Ctrl-C lands, {STOP_KEY} cuts motors"


def require_ready(examination: Examination, plan: FlightPlan, traits: Trait | None) -> None:
    """`traits` are those of the model that the deck should be running, if one was named."""
    require_passed(examination.checks)
    assert examination.status
    if traits not in (None, examination.status.traits):
        raise DeckpilotError("the deck runs another kind of model than yours; flash it first")
    check_deck(examination.status, plan.blind_seconds)


def describe_plan(plan: FlightPlan) -> str:
    settings = plan.settings
    seconds, offset = duration_of(settings, plan.blind_seconds), settings.height_offset
    height = f"{abs(offset):g} m {'above' if offset > 0 else 'below'}" if offset else "level with"
    return (
        f"Stand {plan.start_distance:g} m in front of the drone. It will wait at "
        f"{settings.take_off_height:g} m until it sees you,\nthen follow {settings.distance:g} m "
        f"away and {height} your head, at up to {settings.max_speed:g} m/s,\nwithin "
        f"{settings.fence:g} m of where it stands and below {settings.ceiling:g} m, "
        f"{f'for {seconds:g} s' if seconds else 'until you stop it'}.\n"
        + (
            "It circles and backs where its camera does not look: clear all of that space.\n"
            if settings.roam
            else "It flies towards you and back the same way: keep that way clear of furniture.\n"
        )
        + f"Ctrl-C lands. {STOP_KEY} cuts the motors, and the drone falls."
    )


def fly_and_close(links: Links, plan: FlightPlan, log_path: Path | None) -> tuple[Ending, Path]:
    """Call it on the main thread. No signal can come between the landing and the links' closing."""
    drone, deck = links.drone, links.deck
    with (
        landing_on_signals() as interrupts,
        links,
        FlightLog(log_path or Path(time.strftime("flight-%Y%m%d-%H%M%S.csv"))) as log,
        cutting_motors_on_key(interrupts) as has_keyboard,
        closing(StatusLine(_KEYS if has_keyboard else "")) as line,
    ):
        began = drone.now()
        ending = fly(drone, deck, plan, log, interrupts, line.show)
        needs_confirming = ending.ended not in ("refused", "link lost")
        if needs_confirming and drone.round_trip(_CONFIRMATION_SECONDS) is None:
            ending = Ending("link lost", f"the drone did not confirm the stop ({ending.reason})")
            log.event(drone.now() - began, f"ended {ending.ended}: {ending.reason}")
    if log.problem and ending.reason in ORDINARY_REASONS:
        ending = Ending(ending.ended, f"{ending.reason}, but the log failed ({log.problem})")
    return ending, log.path


def require_ordinary(ending: Ending, log_path: Path) -> None:
    if ending.ended == "link lost":
        raise DeckpilotError(
            f"link lost: {ending.reason}; if the drone still hovers, repeat the command with "
            f"--land; see {log_path}"
        )
    if ending.ended != "landed" or ending.reason not in ORDINARY_REASONS:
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
