import math
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from deckpilot.cli.common import AsJson, print_json
from deckpilot.cli.doctor import URI_HELP, DeckAddress, describe
from deckpilot.cli.sim import MULTIRANGER_HELP, PERFECT_HELP, SCENARIO_HELP
from deckpilot.errors import DeckpilotError

if TYPE_CHECKING:
    from deckpilot.dronesim.decks import Perception
    from deckpilot.dronesim.flight import Flight
    from deckpilot.host.flight import FlightPlan


def _setting(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Settings")


def _simulation(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Simulation")


def fly(
    model: Annotated[
        Path | None,
        typer.Argument(help="What flies with --sim; otherwise, what the deck should be running."),
    ] = None,
    uri: Annotated[str | None, typer.Option(help=URI_HELP)] = None,
    deck: DeckAddress = None,
    yes: Annotated[bool, typer.Option("--yes", help="Take off without asking.")] = False,
    land: Annotated[
        bool, typer.Option("--land", help="Only land a drone that a lost link has left hovering.")
    ] = False,
    log: Annotated[
        Path | None, typer.Option(help="The CSV to write. A taken name gets a number.")
    ] = None,
    preset: Annotated[
        Literal["safe", "paper"], _setting("paper flies at eye height, fast, and circles.")
    ] = "safe",
    distance: Annotated[float | None, _setting("Metres to keep from the head.")] = None,
    height_offset: Annotated[
        float | None, _setting("Metres to fly above the head; negative is below.")
    ] = None,
    circle: Annotated[
        bool | None, _setting("Circle to the face, and back away, where the camera does not look.")
    ] = None,
    speed: Annotated[float | None, _setting("The most metres a second, horizontally.")] = None,
    duration: Annotated[
        float | None, _setting("Seconds from take-off's end to landing; 0 is no limit.")
    ] = None,
    fence: Annotated[float | None, _setting("Metres around the take-off point.")] = None,
    ceiling: Annotated[float | None, _setting("The greatest height, in metres.")] = None,
    trim_pitch: Annotated[float, _setting("Degrees that the camera is mounted looking down.")] = 0,
    trim_yaw: Annotated[float, _setting("Degrees that the camera is mounted looking left.")] = 0,
    blind_seconds: Annotated[
        float | None, _setting("Fly a model that has no presence output, for this long.")
    ] = None,
    gimbal: Annotated[bool, _setting("Move the crop against the pitch.")] = True,
    sim: Annotated[bool, _simulation("One flight in simulated time.", "--sim")] = False,
    scenario: Annotated[str | None, _simulation(SCENARIO_HELP)] = None,
    seed: Annotated[int | None, _simulation("Draws the person, the room and the noise.")] = None,
    firmware: Annotated[
        bool, _simulation("Run the build's flash image on the simulated chip.", "--firmware")
    ] = False,
    perfect: Annotated[bool, _simulation(PERFECT_HELP, "--perfect")] = False,
    multiranger: Annotated[bool, _simulation(MULTIRANGER_HELP, "--multiranger")] = False,
    as_json: AsJson = False,
) -> None:
    """Follow a person. Ctrl-C lands; X cuts the motors, and the drone falls."""
    from deckpilot.host.flight.plan import PLANS

    if sim and (uri or deck or land):
        raise DeckpilotError("--sim flies no real drone; leave out --uri, --deck and --land")
    if not sim and (scenario or firmware or perfect or multiranger or seed is not None):
        raise DeckpilotError("that option describes a simulation; add --sim")
    changes = {
        "distance": distance,
        "height_offset": height_offset,
        "roam": None if circle is None else float(circle),
        "max_speed": speed,
        "duration": duration,
        "fence": fence,
        "ceiling": ceiling,
        "trim_pitch": math.radians(trim_pitch),
        "trim_yaw": math.radians(trim_yaw),
    }
    given = {name: value for name, value in changes.items() if value is not None}
    settings = replace(PLANS[preset].settings, **given)
    plan = replace(PLANS[preset], settings=settings, gimbal=gimbal, blind_seconds=blind_seconds)
    if sim:
        from deckpilot.dronesim.crazyflie import Crazyflie
        from deckpilot.dronesim.flight import simulate
        from deckpilot.host.flight.status_line import StatusLine

        perception, seed = _perception(model, firmware, perfect), seed or 0
        drone = Crazyflie(seed, plain_floor=True, multiranger=multiranger)
        with closing(StatusLine()) as line:
            flight = simulate(
                perception, scenario or "stand", seed, plan, log, drone=drone, watch=line.show
            )
        _print_scores(flight, as_json)
    elif uri is None:
        raise DeckpilotError("there is no default drone; give its address with --uri, or use --sim")
    elif land:
        _land(uri, as_json)
    elif not (yes or sys.stdin.isatty()):
        raise DeckpilotError("there is no terminal to ask before take-off; a script needs --yes")
    else:
        _fly_real(model, uri, deck, plan, log, yes, as_json)


def _perception(model: Path | None, firmware: bool, perfect: bool) -> "Perception":
    from deckpilot.dronesim.decks import Firmware
    from deckpilot.evaluate.models import load_model
    from deckpilot.host.flight.model import expected_of

    if perfect:
        if model or firmware:
            raise DeckpilotError("--perfect flies no model; leave out the model and --firmware")
        return None
    model = model or Path("default")
    if firmware and not model.is_dir():
        raise DeckpilotError(
            f"--firmware needs a build folder; run `deckpilot build {model} -o DIR`"
        )
    expected_of(model, loaded := load_model(model))
    return Firmware(model) if firmware else loaded


def _print_scores(flight: "Flight", as_json: bool) -> None:
    if as_json:
        print_json(flight.summary() | {"log": flight.log and str(flight.log)})
    else:
        print(f"{flight.ended.capitalize()}: {flight.reason}.")
        if flight.distance_error_m is not None:
            print(
                f"Error over the last second: {flight.distance_error_m:.3f} m in distance, "
                f"{flight.altitude_error_m:.3f} m in altitude."
            )
        if flight.closest_m is not None:
            print(f"Closest to a head: {flight.closest_m:.2f} m.")
        print(f"Closest to walls and furniture: {flight.clearance_m:.2f} m.")
        print(
            f"At most {flight.farthest_m:.2f} m from the take-off point, {flight.highest_m:.2f} m "
            f"up and {flight.fastest_m_s:.2f} m/s."
        )
        if flight.log:
            print(f"Log: {flight.log}")
    if flight.ended != "landed":
        raise DeckpilotError(f"the simulated flight ended {flight.ended}: {flight.reason}")


def _land(uri: str, as_json: bool) -> None:
    from deckpilot.host.flight.real import land_hovering
    from deckpilot.host.links import Links

    with Links(uri, None, needs_deck=False) as links:
        ending = land_hovering(links.drone)
    if as_json:
        print_json({"ended": ending.ended, "reason": ending.reason, "log": None})
    else:
        print("Landed.")


def _fly_real(
    model: Path | None,
    uri: str,
    deck: str | None,
    plan: "FlightPlan",
    log: Path | None,
    yes: bool,
    as_json: bool,
) -> None:
    from deckpilot.evaluate.models import load_model
    from deckpilot.host.doctor import examine
    from deckpilot.host.flight import real
    from deckpilot.host.flight.model import expected_of
    from deckpilot.host.links import Links

    expected = expected_of(model, load_model(model)) if model else None
    with Links(uri, deck) as links:
        examination = examine(links, expected.build_id if expected else None, plan.settings)
        print(*map(describe, examination.checks), sep="\n", file=sys.stderr)
        real.require_ready(examination, plan, expected.traits if expected else None)
        if expected and not expected.build_id:
            print(f"\n{model} is not a build folder, so the deck may run another.", file=sys.stderr)
        print(f"\n{real.describe_plan(plan)}", file=sys.stderr)
        if not yes:
            print("Take off? [y/N] ", end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise DeckpilotError("nothing flew; answer y to take off")
        ending, written = real.fly_and_close(links, plan, log)
    if as_json:
        print_json({"ended": ending.ended, "reason": ending.reason, "log": str(written)})
    else:
        print(f"{ending.ended.capitalize()}: {ending.reason}. Log: {written}")
    real.require_ordinary(ending, written)
