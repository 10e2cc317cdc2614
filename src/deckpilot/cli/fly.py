import math
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from deckpilot.cli.common import AsJson, Live, PerChannel, print_json
from deckpilot.cli.doctor import URI_HELP, DeckAddress, describe
from deckpilot.cli.model_options import InputScale, ViewOption
from deckpilot.cli.sim import LAB_HELP, MULTIRANGER_HELP, PERFECT_HELP, SCENARIO_HELP
from deckpilot.errors import DeckpilotError

if TYPE_CHECKING:
    from deckpilot.dronesim.flight import Flight
    from deckpilot.flying.choice import Choice
    from deckpilot.host.doctor import Check


def _setting(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Settings")


def _simulation(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Simulation")


def fly(
    model: Annotated[
        Path | None,
        typer.Argument(help="What flies with --sim; otherwise, what the deck should be running."),
    ] = None,
    controller: Annotated[
        Literal["follow", "avoid", "hover"],
        typer.Option(help="Follow a person, steer by PULP-DroNet's law, or only log."),
    ] = "follow",
    uri: Annotated[str | None, typer.Option(help=URI_HELP)] = None,
    deck: DeckAddress = None,
    yes: Annotated[bool, typer.Option("--yes", help="Take off without asking.")] = False,
    land: Annotated[
        bool, typer.Option("--land", help="Only land a drone that a lost link has left hovering.")
    ] = False,
    log: Annotated[
        Path | None, typer.Option(help="The CSV to write. A taken name gets a number.")
    ] = None,
    live: Live = False,
    frames: Annotated[
        float | None, typer.Option(help="Frames a second to log. Default: 1, or 10 with --live.")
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
    height: Annotated[float | None, _setting("Metres to rise to at take-off.")] = None,
    trim_pitch: Annotated[float, _setting("Degrees that the camera is mounted looking down.")] = 0,
    trim_yaw: Annotated[float, _setting("Degrees that the camera is mounted looking left.")] = 0,
    blind_seconds: Annotated[
        float | None, _setting("Fly a model that has no presence output, for this long.")
    ] = None,
    gimbal: Annotated[bool, _setting("Move the crop against the pitch.")] = True,
    sim: Annotated[bool, _simulation("One flight in simulated time.", "--sim")] = False,
    scenario: Annotated[str | None, _simulation(SCENARIO_HELP)] = None,
    seed: Annotated[int | None, _simulation("Draws the person, the room and the noise.")] = None,
    lab: Annotated[bool, _simulation(LAB_HELP, "--lab")] = False,
    firmware: Annotated[
        bool, _simulation("Run the build's flash image on the simulated chip.", "--firmware")
    ] = False,
    perfect: Annotated[bool, _simulation(PERFECT_HELP, "--perfect")] = False,
    multiranger: Annotated[bool, _simulation(MULTIRANGER_HELP, "--multiranger")] = False,
    view: ViewOption = None,
    input_scale: InputScale = None,
    mean: PerChannel = "0",
    std: PerChannel = "1",
    as_json: AsJson = False,
) -> None:
    """Fly a model with a controller. Ctrl-C lands; X cuts the motors, and the drone falls."""
    from deckpilot.flying.choice import choose
    from deckpilot.frontends.scaling import InputScaling
    from deckpilot.host.flight.plan import Settings

    if sim and (uri or deck or land):
        raise DeckpilotError("--sim flies no real drone; leave out --uri, --deck and --land")
    if not sim and (scenario or lab or firmware or perfect or multiranger or seed is not None):
        raise DeckpilotError("that option describes a simulation; add --sim")
    if perfect and (model or firmware):
        raise DeckpilotError("--perfect flies no model; leave out the model and --firmware")
    settings = Settings(
        preset=preset,
        distance=distance,
        height_offset=height_offset,
        roam=circle,
        speed=speed,
        duration=duration,
        fence=fence,
        ceiling=ceiling,
        height=height,
        trim_pitch=math.radians(trim_pitch),
        trim_yaw=math.radians(trim_yaw),
        gimbal=gimbal,
        blind_seconds=blind_seconds,
        frames=0 if frames is None and sim and not (log or live) else frames,
    )
    choice = choose(
        model or (Path("default") if sim and not perfect else None),
        controller,
        settings,
        live=live,
        view=view,
        scaling=InputScaling.parsed(input_scale, mean, std),
    )
    if sim:
        from deckpilot.flying import rehearsed, tell
        from deckpilot.host.flight.status_line import StatusLine

        with closing(StatusLine()) as line:
            flight = rehearsed(
                choice,
                scenario,
                seed or 0,
                log,
                lab=lab,
                firmware=firmware,
                multiranger=multiranger,
                watch=line.show,
            )
        tell(flight.traceback, flight.notes)
        _print_scores(flight, as_json)
    elif uri is None:
        raise DeckpilotError("there is no default drone; give its address with --uri, or use --sim")
    elif land:
        _land(uri, as_json)
    elif not (yes or sys.stdin.isatty()):
        raise DeckpilotError("there is no terminal to ask before take-off; a script needs --yes")
    else:
        _fly_real(choice, uri, deck, log, yes, as_json)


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
    choice: "Choice", uri: str, deck: str | None, log: Path | None, yes: bool, as_json: bool
) -> None:
    from deckpilot.controllers.thread import running
    from deckpilot.flying import real_flight
    from deckpilot.host.flight import real
    from deckpilot.host.links import Links
    from deckpilot.live import LiveView

    def show_checks(checks: "list[Check]") -> None:
        print(*map(describe, checks), sep="\n", file=sys.stderr)

    plan, model, follows = choice.plan, choice.expected, choice.controller is None
    with Links(uri, deck) as links, ExitStack() as stack:
        tap = LiveView("Flight").show if choice.is_live else None
        real.require_ready(links, plan, model, follows, show_checks)
        if model and not model.build_id:
            print("\nThe model is no build folder, so the deck may run another.", file=sys.stderr)
        print(f"\n{real.describe_plan(plan, follows)}", file=sys.stderr)
        if not yes:
            print("Take off? [y/N] ", end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise DeckpilotError("nothing flew; answer y to take off")
        thread = stack.enter_context(running(choice.controller))
        console = stack.enter_context(real.console())
        ending, written = real.fly_and_close(
            links, plan, log or real.dated_log(), *console, counsel=thread, model=model, tap=tap
        )
    flight = real_flight(ending, written, thread)
    if as_json:
        print_json(flight.summary())
    else:
        print(f"{ending.ended.capitalize()}: {ending.reason}. Log: {written}")
    real.require_ordinary(ending, written)
