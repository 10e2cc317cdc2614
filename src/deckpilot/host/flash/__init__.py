"""Putting a build on the AI-deck: check it, write it, and hear it start."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from deckpilot.codegen.manifest import WEIGHTS_FILE
from deckpilot.errors import DeckpilotError
from deckpilot.firmware.build import DECKS_NETWORK_FOLDER, IMAGE_FILE
from deckpilot.firmware.wifi import Wifi, build_id_of, with_wifi
from deckpilot.gap8.image import MAX_IMAGE_BYTES, check_bootloader_limits
from deckpilot.host.flash.radio import CONFIRMABLE_BYTES, expected_seconds, write_image

VERIFIED = (
    "the drone acknowledged every byte",
    "the deck restarted with this build id",
    "its self-test passed, with the checksum of any weights in flash",
)
NOT_VERIFIED = (
    "the flash byte for byte, which the radio cannot read back",
    "that Wi-Fi can be reached",
)

_RADIO_URI = re.compile(r"radio://\w+/(?P<channel>\d{1,3})/(250K|1M|2M)(/[0-9A-Fa-f]{10})?/?")
_LAST_CHANNEL = 125
_BATTERY_SECONDS = 300
_DECK_LINE = re.compile(r"deckpilot: ([ -~]*)")


@dataclass(frozen=True)
class Flashed:
    build_id: str
    console: list[str]
    """What the application printed after the restart."""


def check_uri(uri: str) -> None:
    match = _RADIO_URI.fullmatch(uri)
    if not match or int(match["channel"]) > _LAST_CHANNEL:
        raise DeckpilotError(
            f"{uri!r} is not a radio address, and flashing needs a Crazyradio; give "
            f"radio://DONGLE/CHANNEL/RATE/ADDRESS, with a channel up to {_LAST_CHANNEL}, "
            "a rate of 250K, 1M or 2M, and 10 hex digits"
        )


def read_image(folder: str | Path) -> bytes:
    """The image of a build, if it is deckpilot's and within the bootloader's limits."""
    folder = Path(folder)
    path = folder / IMAGE_FILE
    if not path.is_file():
        raise DeckpilotError(
            f"{folder} holds no {IMAGE_FILE}; run `deckpilot build`, which says why if it "
            "writes none, as for a colour model without --camera"
        )
    if path.stat().st_size > MAX_IMAGE_BYTES:
        raise DeckpilotError(
            f"{path} is larger than the {MAX_IMAGE_BYTES:,} bytes that the deck's flash holds; "
            "build a smaller model"
        )
    image = path.read_bytes()
    try:
        check_bootloader_limits(image)
        build_id_of(image)
    except DeckpilotError as error:
        raise DeckpilotError(f"{path}: {error}") from None
    for weights in (folder / WEIGHTS_FILE, folder / DECKS_NETWORK_FOLDER / WEIGHTS_FILE):
        if weights.is_file() and not image.endswith(weights.read_bytes()):
            raise DeckpilotError(f"{path} does not end with {WEIGHTS_FILE}; build it again")
    return image


def outlook(size: int) -> str:
    """What to expect of flashing so many bytes."""
    seconds = expected_seconds(size)
    time = f"{seconds / 60:.0f} minutes" if seconds > 120 else f"{seconds:.0f} s"
    text = f"{size:,} of at most {MAX_IMAGE_BYTES:,} bytes, in about {time}."
    if seconds > _BATTERY_SECONDS:
        text += " Keep the drone on USB power."
    if size > CONFIRMABLE_BYTES:
        text += (
            f" Above about {CONFIRMABLE_BYTES:,} bytes the Crazyflie may stop waiting after the "
            "last one, which leaves the image whole but unconfirmed."
        )
    return text


def flash(
    image: bytes,
    uri: str,
    wifi: Wifi | None,
    on_progress: Callable[[int, str], None] = lambda percent, doing: None,
) -> Flashed:
    """Flash the drone at `uri`. It returns only if everything in `VERIFIED` holds.

    This starts a process, so a script calls it under `if __name__ == "__main__":`.
    """
    check_uri(uri)
    check_bootloader_limits(image)
    build_id = build_id_of(image)
    console = write_image(with_wifi(image, wifi) if wifi else image, uri, on_progress)
    return Flashed(build_id, _checked_start(console, build_id, uri))


def _checked_start(console: str, build_id: str, uri: str) -> list[str]:
    lines = [line.strip() for line in _DECK_LINE.findall(console)]
    # A line starts with its stage's name, and a stage that failed can recover.
    latest = {line.partition(" ")[0]: line for line in lines}
    other_builds = [line for line in lines if line.startswith("build ") and build_id not in line]
    failures = [line for line in latest.values() if "FAILED" in line]
    look_up = "see the first checks in docs/hardware.md"
    if other_builds:
        problem = f"the deck still runs {other_builds[0]}, not {build_id}; flash again"
    elif failures:
        problem = f"the deck reports '{failures[0]}'; {look_up}"
    elif "header doesn't seem ok" in console:
        problem = "the GAP8's bootloader finds no image in flash; flash again"
    elif not {f"build {build_id}", "self-test ok"} <= set(lines):
        last = f"its last words were '{lines[-1]}'" if lines else "it printed nothing"
        problem = f"the deck did not confirm its start ({last}); watch its LED and {look_up}"
    else:
        return lines
    raise DeckpilotError(f"{uri}: the image was written, but {problem}")
