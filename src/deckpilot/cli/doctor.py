import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deckpilot.cli.common import AsJson, print_json
from deckpilot.errors import DeckpilotError

if TYPE_CHECKING:
    from deckpilot.host.doctor import Check
    from deckpilot.host.links import Links

URI_HELP = "The drone: radio://DONGLE/CHANNEL/RATE/ADDRESS, or tcp://HOST:PORT."
DeckAddress = Annotated[
    str | None,
    typer.Option(
        "--deck",
        metavar="ADDRESS",
        help="The deck: HOST, HOST:PORT or a serial port. A tcp:// URI needs none.",
    ),
]
_WALK_SECONDS = 5


def doctor(
    uri: Annotated[str, typer.Option(help=URI_HELP)],
    deck: DeckAddress = None,
    build: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The build that the deck should be running.")
    ] = None,
    tilt: Annotated[bool, typer.Option("--tilt", help="Check the pitch's sign by hand.")] = False,
    trim: Annotated[bool, typer.Option("--trim", help="Find the camera's trim.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check a drone and its deck before a flight. The motors stay off."""
    from deckpilot.firmware.wifi import build_id_of
    from deckpilot.host.doctor import Verdict, examine, require_passed
    from deckpilot.host.flash import read_image
    from deckpilot.host.links import Links

    build_id = build_id_of(read_image(build)) if build else None
    with Links(uri, deck) as links:
        checks = examine(links, build_id).checks
        if not as_json:
            print(*map(describe, checks), sep="\n", flush=True)
        for check in _by_hand(links, tilt, trim):
            checks.append(check)
            if not as_json:
                print(describe(check), flush=True)
    if as_json:
        passed = all(check.verdict is not Verdict.FAILED for check in checks)
        print_json({"ok": passed, "checks": [asdict(check) for check in checks]})
    require_passed(checks)
    if not (as_json or tilt or trim):
        print("Before a drone's first flight, run this with --tilt and --trim too.")


def describe(check: "Check") -> str:
    finding = "".join(letter if letter.isprintable() else "?" for letter in check.finding)
    remedy = f"\n{'':<21}-> {check.remedy}" if check.remedy else ""
    return f"{check.verdict:<8} {check.name:<11} {finding}{remedy}"


def _by_hand(links: "Links", tilt: bool, trim: bool) -> Iterator["Check"]:
    from deckpilot.host.doctor.by_hand import tilt_check, trim_check, true_elevation
    from deckpilot.host.doctor.survey import take_survey

    if not (tilt or trim):
        return
    drone, deck = links.drone, links.deck
    if tilt:
        _ask("Hold the drone with its camera looking about 20 degrees down, and press Enter.")
        yield tilt_check(take_survey(drone, deck, 1).predictions)
    if trim:
        _ask(
            "Stand the drone on a shelf near head height. Mark a spot about 2 m straight ahead of "
            "it, sighting along its body and not its camera. Press Enter."
        )
        elevation = true_elevation(
            _metres("How far is the spot, horizontally?"),
            _metres("How far above the camera will your eyes be (negative if below)?"),
        )
        _ask(f"Press Enter, then stand still on the spot within {_WALK_SECONDS} s, facing it.")
        time.sleep(_WALK_SECONDS)
        yield trim_check(take_survey(drone, deck, 2).predictions, elevation)
        print("Put the drone back on the floor before you fly.", file=sys.stderr)


def _ask(question: str) -> str:
    print(question, end=" ", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline()):
        raise DeckpilotError("--tilt and --trim need answers; run them in a terminal")
    return answer


def _metres(question: str) -> float:
    while True:
        try:
            return float(_ask(f"{question} Metres:").replace(",", ".").strip().removesuffix("m"))
        except ValueError:
            print("Give a number, such as 1.5.", file=sys.stderr)
