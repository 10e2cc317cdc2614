"""Writing an image over the radio, with a time limit and a hint for each step."""

import multiprocessing
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import cflib.crtp

from deckpilot.errors import DeckpilotError
from deckpilot.host.flash.worker import Failed, Finished, FlashStep, Step, work

# cflib sleeps for up to 16 s in one step, and also reads the drone's tables of contents in it.
STEP_LIMIT_S = 60.0
# For one percent of a small image. The STM32 itself gives up after 5 s.
WRITE_LIMIT_S = 15.0
LISTEN_S = 6.0
# Assumed: 24 bytes in each of 250 round trips a second, and the two restarts.
_BYTES_A_SECOND, _RESTARTS_S = 6000, 25.0
_SLOWEST_BYTES_A_SECOND = 1500
_CHECKED_BYTES_A_SECOND = 2_000_000  # at the least, by the deck as it starts
# The STM32 waits 5 s for the bootloader's MD5, which takes about 60 of 50 million cycles a byte.
CONFIRMABLE_BYTES = 4_000_000
# Up to here the bytes may only have filled the queues on the way to the GAP8.
_QUEUED_PERCENT, _QUEUED_BYTES = 10, 50_000

_AGAIN = "switch the drone off and on, and flash again"
_DOING_AND_HINT = {
    FlashStep.STARTING: ("loading cflib", "check that cflib is installed"),
    FlashStep.CONNECTING: (
        "connecting",
        "check the Crazyradio and its USB permissions, the URI, that the drone is on with "
        "firmware 2023.06 or later, and that no other program is connected",
    ),
    FlashStep.ENTERING_BOOTLOADER: (
        "restarting the drone into its bootloader",
        f"the deck is unchanged; {_AGAIN} close to the Crazyradio",
    ),
    FlashStep.FINDING_DECK: (
        "looking for the AI-deck",
        f"the deck is unchanged; charge the battery, {_AGAIN}",
    ),
    FlashStep.RESETTING_DECK: (
        "resetting the GAP8",
        f"the deck's ESP32 may not be answering; update its firmware, {_AGAIN}",
    ),
    FlashStep.RESTARTING: (
        "restarting after the whole image was written",
        "switch the drone off and on, and read the build id in its console",
    ),
    FlashStep.LISTENING: (
        "reading the console after the whole image was written",
        "switch the drone off and on, and read the build id in its console",
    ),
}


def expected_seconds(size: int) -> float:
    return _RESTARTS_S + size / _BYTES_A_SECOND


def write_image(image: bytes, uri: str, on_progress: Callable[[int, str], None]) -> str:
    """Write the image to the GAP8, restart the drone, and return its console since the restart."""
    if not cflib.crtp.CLASSES:
        cflib.crtp.init_drivers()
    listen_s = LISTEN_S + len(image) / _CHECKED_BYTES_A_SECOND
    context = multiprocessing.get_context("spawn")
    reports, workers_end = context.Pipe(duplex=False)
    # cflib reads a file. This one holds the Wi-Fi key, and its folder is owner-only.
    with tempfile.TemporaryDirectory(prefix="deckpilot-flash-") as folder, reports:
        copy = Path(folder, "image")
        copy.write_bytes(image)
        worker = context.Process(
            target=work, args=(workers_end, copy, uri, cflib.crtp.CLASSES, listen_s), daemon=True
        )
        with workers_end:
            worker.start()
        try:
            return _follow(reports, uri, len(image), on_progress)
        finally:
            worker.kill()
            worker.join()


def _follow(
    reports: Connection, uri: str, size: int, on_progress: Callable[[int, str], None]
) -> str:
    step, write_limit = (
        Step(FlashStep.STARTING),
        WRITE_LIMIT_S + size // 100 // _SLOWEST_BYTES_A_SECOND,
    )
    while True:
        doing, hint = _doing_and_hint(step, size)
        on_progress(step.percent, doing)
        match _next_report(
            reports, write_limit if step.stage is FlashStep.WRITING else STEP_LIMIT_S
        ):
            case Step() as step:
                pass
            case Failed(cause):
                raise DeckpilotError(f"{uri}: failed while {doing} ({cause}); {hint}")
            case Finished(console) if step.stage is FlashStep.LISTENING:
                return console
            case Finished() if step.stage is FlashStep.FINDING_DECK:
                raise DeckpilotError(
                    f"{uri}: the drone reports no AI-deck, so nothing was written; switch it off, "
                    "seat the deck on all pins the right way round, and flash again"
                )
            case Finished():
                raise DeckpilotError(
                    f"{uri}: the drone offers no way to update its AI-deck, so nothing was "
                    "written; install a stock release of the Crazyflie's firmware"
                )


def _next_report(reports: Connection, limit_s: float) -> object:
    try:
        return reports.recv() if reports.poll(limit_s) else Failed(f"stalled for {limit_s:g} s")
    except EOFError:
        return Failed("cflib's process ended")


def _doing_and_hint(step: Step, size: int) -> tuple[str, str]:
    if step.stage is not FlashStep.WRITING:
        return _DOING_AND_HINT[step.stage]
    if step.percent >= 99 and size > CONFIRMABLE_BYTES:
        return f"writing, at {step.percent}%", (
            "the Crazyflie has probably stopped waiting for the checksum of so large an image, "
            "which is then whole; switch the drone off and on, and check it with `deckpilot doctor`"
        )
    if step.percent <= _QUEUED_PERCENT and step.percent * size <= 100 * _QUEUED_BYTES:
        hint = (
            "the GAP8's bootloader is not taking data: a deck older than 1.1 Rev D, or one flashed "
            "by JTAG, needs it installed; otherwise update the ESP32 and charge the battery, then"
        )
    elif step.percent < 99:
        hint = "the image is incomplete; charge the battery, move close to the Crazyradio,"
    else:
        hint = "the GAP8 did not confirm the end; update the Crazyflie's and the ESP32's firmware,"
    return f"writing, at {step.percent}%", f"{hint} {_AGAIN}"
