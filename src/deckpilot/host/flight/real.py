"""What surrounds a real flight: the plan in words, signals, the status line and the verdict."""

import math
from contextlib import closing
from pathlib import Path

from deckpilot.errors import DeckpilotError
from deckpilot.host.flight import Ending, FlightPlan, fly
from deckpilot.host.flight.signals import landing_on_signals
from deckpilot.host.flight.status_line import StatusLine
from deckpilot.host.flight_log import FlightLog
from deckpilot.host.links import Links

ORDINARY_REASONS = ("the time is up", "asked to stop", "the person stayed lost")
_CONFIRMATION_SECONDS = 2.0


def describe_plan(plan: FlightPlan) -> str:
    settings = plan.settings
    seconds = min(settings.duration or math.inf, plan.blind_seconds or math.inf)
    return (
        f"The drone will climb to {settings.take_off_height:g} m and follow the person in front of "
        f"it, {settings.distance:g} m away,\nat up to {settings.max_speed:g} m/s, within "
        f"{settings.fence:g} m of where it stands and below {settings.ceiling:g} m, "
        f"{f'for {seconds:g} s' if seconds < math.inf else 'until you stop it'}.\n"
        "It must start on the floor. It circles sideways to face the person, and sees no obstacles."
        "\nCtrl-C lands; a second one, over a second later, stops the motors."
    )


def fly_and_close(links: Links, plan: FlightPlan, log_path: Path) -> tuple[Ending, Path]:
    """Call it on the main thread. No signal can come between the landing and the links' closing."""
    drone, deck = links.drone, links.deck
    with (
        landing_on_signals() as interrupts,
        links,
        FlightLog(log_path) as log,
        closing(StatusLine()) as line,
    ):
        began = drone.now()
        ending = fly(drone, deck, plan, log, interrupts, line.show)
        if ending.ended != "refused" and drone.round_trip(_CONFIRMATION_SECONDS) is None:
            ending = Ending("link lost", f"the drone did not confirm the stop ({ending.reason})")
            log.event(drone.now() - began, f"ended {ending.ended}: {ending.reason}")
    if log.problem and ending.reason in ORDINARY_REASONS:
        ending = Ending(ending.ended, f"{ending.reason}, but the log failed ({log.problem})")
    return ending, log.path


def require_ordinary(ending: Ending, log_path: Path) -> None:
    if ending.ended != "landed" or ending.reason not in ORDINARY_REASONS:
        raise DeckpilotError(
            f"{ending.ended}: {ending.reason}; see {log_path}, and run `deckpilot doctor`"
        )
