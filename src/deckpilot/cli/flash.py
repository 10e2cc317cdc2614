import os
import sys
from getpass import getpass
from pathlib import Path
from typing import Annotated

import typer

from deckpilot.cli.common import AsJson, print_json
from deckpilot.errors import DeckpilotError

KEY_VARIABLE = "DECKPILOT_WIFI_KEY"


def flash(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A build folder.")],
    uri: Annotated[str, typer.Option(help="The drone: radio://DONGLE/CHANNEL/RATE/ADDRESS.")],
    join: Annotated[
        str | None,
        typer.Option(
            metavar="SSID",
            help=f"Join this network. Its key is asked for, or read from {KEY_VARIABLE}.",
        ),
    ] = None,
    no_wifi: Annotated[bool, typer.Option("--no-wifi", help="Leave Wi-Fi off.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a build to the AI-deck over the radio, and check that it starts."""
    from deckpilot.firmware.wifi import Wifi
    from deckpilot.gap8.image import MAX_IMAGE_BYTES
    from deckpilot.host import flash as flashing
    from deckpilot.host.flash.wifi_config import access_point, key_file
    from deckpilot.report.progress import progress_bar

    if no_wifi and join is not None:
        raise DeckpilotError("--join and --no-wifi contradict each other; give one of them")
    flashing.check_uri(uri)
    image = flashing.read_image(folder)
    if no_wifi:
        wifi, mode, wifi_note = None, "off", "off"
    elif join is not None:
        wifi = Wifi(access_point=False, ssid=join, key=_network_key(join))
        mode, wifi_note = "join", f"joins {join}"
    else:
        wifi = access_point(uri)
        mode, wifi_note = "access-point", f"access point {wifi.ssid}, with the key in {key_file()}"
    if not as_json:
        print(f"Wi-Fi: {wifi_note}.\nWriting {flashing.outlook(len(image))}", flush=True)

    with progress_bar("Flashing", 100) as report:
        flashed = flashing.flash(image, uri, wifi, report)
    if as_json:
        print_json(
            {
                "build_id": flashed.build_id,
                "bytes": len(image),
                "most_bytes": MAX_IMAGE_BYTES,
                "wifi": mode,
                "ssid": wifi and wifi.ssid,
                "key_file": str(key_file()) if mode == "access-point" else None,
                "verified": flashing.VERIFIED,
                "not_verified": flashing.NOT_VERIFIED,
                "console": flashed.console,
            }
        )
        return
    print(f"Wrote build {flashed.build_id}, {len(image):,} bytes. The deck's console:")
    print(*(f"  {line}" for line in flashed.console), sep="\n")
    print(f"Verified: {'; '.join(flashing.VERIFIED)}.")
    print(f"Not verified: {'; '.join(flashing.NOT_VERIFIED)}.")


def _network_key(ssid: str) -> str:
    if KEY_VARIABLE in os.environ:
        return os.environ[KEY_VARIABLE]
    if not sys.stdin.isatty():
        raise DeckpilotError(f"no terminal to ask for the network's key; set {KEY_VARIABLE}")
    return getpass(f"Key of {ssid}: ")
