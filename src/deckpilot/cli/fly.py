import math
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from deckpilot.cli.common import AsJson, print_json
from deckpilot.cli.doctor import URI_HELP, DeckAddress, describe
from deckpilot.cli.sim import SCENARIO_HELP
from deckpilot.errors import DeckpilotError, naming

if TYPE_CHECKING:
    from deckpilot.firmware.messages import Trait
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
    log: Annotated[
        Path | None, typer.Option(help="The CSV to write. A taken name gets a number.")
    ] = None,
    preset: Annotated[
        Literal["safe", "paper"] | None, _setting("By default safe, and paper with --sim.")
    ] = None,
    distance: Annotated[float | None, _setting("Metres to keep from the head.")] = None,
    speed: Annotated[float | None, _setting("The most metres a second, horizontally.")] = None,
    duration: Annotated[float | None, _setting("Seconds from take-off's end to landing.")] = None,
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
    as_json: AsJson = False,
) -> None:
    """Follow a person. Ctrl-C lands; a second one, over a second later, stops the motors."""
    from deckpilot.firmware.follower_settings import PRESETS
    from deckpilot.host.flight import FlightPlan

    if sim and (uri or deck):
        raise DeckpilotError("--sim flies no real drone; leave out --uri and --deck")
    if not sim and (scenario or firmware or seed is not None):
        raise DeckpilotError("--scenario, --seed and --firmware describe a simulation; add --sim")
    if blind_seconds is not None and not 0 < blind_seconds <= 600:
        raise DeckpilotError("--blind-seconds must be more than 0, and at most 600")
    changes = {
        "distance": distance,
        "max_speed": speed,
        "duration": duration,
        "fence": fence,
        "ceiling": ceiling,
        "trim_pitch": math.radians(trim_pitch),
        "trim_yaw": math.radians(trim_yaw),
    }
    settings = replace(
        PRESETS[preset or ("paper" if sim else "safe")],
        **{name: value for name, value in changes.items() if value is not None},
    )
    plan = FlightPlan(settings, gimbal, blind_seconds)
    if sim:
        model = model or Path("default")
        _fly_simulated(model, firmware, scenario or "stand", seed or 0, plan, log, as_json)
    elif uri is None:
        raise DeckpilotError("there is no default drone; give its address with --uri, or use --sim")
    elif not (yes or sys.stdin.isatty()):
        raise DeckpilotError("there is no terminal to ask before take-off; a script needs --yes")
    else:
        _fly_real(model, uri, deck, plan, log, yes, as_json)


def _fly_simulated(
    model: Path,
    firmware: bool,
    scenario: str,
    seed: int,
    plan: "FlightPlan",
    log: Path | None,
    as_json: bool,
) -> None:
    from deckpilot.dronesim.decks import Firmware
    from deckpilot.dronesim.flight import simulate
    from deckpilot.evaluate.models import load_model

    if firmware and not model.is_dir():
        raise DeckpilotError(
            f"--firmware needs a build folder; run `deckpilot build {model} -o DIR`"
        )
    _traits(model)
    flight = simulate(Firmware(model) if firmware else load_model(model), scenario, seed, plan, log)
    if as_json:
        print_json(flight.summary() | {"log": flight.log and str(flight.log)})
    else:
        print(f"{flight.ended.capitalize()}: {flight.reason}.")
        if flight.distance_error_m is not None:
            print(
                f"Error over the last second: {flight.distance_error_m:.3f} m in distance, "
                f"{flight.altitude_error_m:.3f} m in altitude."
            )
        print(f"Closest to the head: {flight.closest_m:.2f} m.")
        if flight.log:
            print(f"Log: {flight.log}")
    if flight.ended != "landed":
        raise DeckpilotError(f"the simulated flight ended {flight.ended}: {flight.reason}")


def _fly_real(
    model: Path | None,
    uri: str,
    deck: str | None,
    plan: "FlightPlan",
    log: Path | None,
    yes: bool,
    as_json: bool,
) -> None:
    from deckpilot.firmware.following import load_follower
    from deckpilot.firmware.wifi import build_id_of
    from deckpilot.host.doctor import examine, require_passed
    from deckpilot.host.flash import read_image
    from deckpilot.host.flight import check_model
    from deckpilot.host.flight.real import describe_plan, fly_and_close, require_ordinary
    from deckpilot.host.links import Links

    traits = _traits(model) if model else None
    build_id = build_id_of(read_image(model)) if model and model.is_dir() else None
    with Links(uri, deck) as links:
        load_follower()
        examination = examine(links, build_id, plan.settings)
        print(*map(describe, examination.checks), sep="\n", file=sys.stderr)
        require_passed(examination.checks)
        assert examination.status
        if traits not in (None, examination.status.traits):
            raise DeckpilotError(
                f"the deck runs another kind of model than {model}; flash it first"
            )
        check_model(examination.status, plan)
        if model and not build_id:
            print(f"\n{model} is not a build folder, so the deck may run another.", file=sys.stderr)
        print(f"\n{describe_plan(plan)}", file=sys.stderr)
        if not yes:
            print("Take off? [y/N] ", end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise DeckpilotError("nothing flew; answer y to take off")
        name = log or Path(time.strftime("flight-%Y%m%d-%H%M%S.csv"))
        ending, written = fly_and_close(links, plan, name)
    if as_json:
        print_json({"ended": ending.ended, "reason": ending.reason, "log": str(written)})
    else:
        print(f"{ending.ended.capitalize()}: {ending.reason}. Log: {written}")
    require_ordinary(ending, written)


def _traits(model: Path) -> "Trait":
    from deckpilot.evaluate.models import load_model
    from deckpilot.firmware.config import can_follow, traits_of
    from deckpilot.graph.onnx_file import signature_of

    loaded = load_model(model)
    with naming(model):
        signature = signature_of(loaded)
        if not can_follow(signature):
            raise DeckpilotError(
                "it gives no pose in metres from the deck's camera; use one that does"
            )
    return traits_of(signature)
