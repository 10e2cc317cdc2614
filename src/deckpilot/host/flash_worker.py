"""The process that drives cflib's bootloader.

cflib waits without limit for a drone that has stopped answering, in threads that cannot be ended
from outside. So it runs in a process of its own, which reports each step and can be killed.
"""

import io
import logging
import signal
import time
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from enum import Enum, auto
from multiprocessing.connection import Connection
from pathlib import Path

import cflib.crtp
from cflib.bootloader import Bootloader, Target
from cflib.crazyflie import Crazyflie
from cflib.crazyflie.syncCrazyflie import SyncCrazyflie
from cflib.crtp.crtpstack import CRTPPort

# The only target ever named. The STM32 maps this memory to the GAP8's flash from 0x40000 on, above
# the bootloader, and takes no flash address from the host.
GAP8 = "bcAI:gap8"
# Firmware 2023.06. Protocol 5 includes releases from before the GAP8 flasher was rewritten.
OLDEST_PROTOCOL = 6


class Stage(Enum):
    STARTING = auto()
    CONNECTING = auto()
    ENTERING_BOOTLOADER = auto()
    FINDING_DECK = auto()
    RESETTING_DECK = auto()
    WRITING = auto()
    RESTARTING = auto()
    LISTENING = auto()


@dataclass(frozen=True)
class Step:
    stage: Stage
    percent: int = 0


@dataclass(frozen=True)
class Failed:
    cause: str


@dataclass(frozen=True)
class Finished:
    console: str


# cflib tells how far it is only in the words that it passes to its progress callback.
_STAGE_OF_MESSAGE = {
    "Restarting firmware to update decks.": Stage.FINDING_DECK,
    f"Updating deck {GAP8}": Stage.RESETTING_DECK,
    f"Writing to {GAP8} deck memory": Stage.WRITING,
    f"Deck {GAP8} updated successful!": Stage.RESTARTING,
}


def work(pipe: Connection, image: Path, uri: str, drivers: Sequence[type], listen_s: float) -> None:
    """Send a `Step` for each advance, then `Finished` or `Failed`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable()
    cflib.crtp.CLASSES[:] = drivers
    try:
        with redirect_stdout(io.StringIO()):
            was_written = _write(pipe, image, uri)
            pipe.send(Finished(_listen(pipe, uri, listen_s) if was_written else ""))
    except Exception as error:  # cflib raises nothing narrower
        pipe.send(Failed(str(error).strip().partition("\n")[0] or type(error).__name__))


def _write(pipe: Connection, image: Path, uri: str) -> bool:
    reached = set()

    def report(message: str, percent: int) -> None:
        if stage := _STAGE_OF_MESSAGE.get(message):
            reached.add(stage)
            pipe.send(Step(stage, percent))

    pipe.send(Step(Stage.CONNECTING))
    drone = Crazyflie()
    SyncCrazyflie(uri, cf=drone).open_link()
    if (protocol := drone.platform.get_protocol_version()) < OLDEST_PROTOCOL:
        raise RuntimeError(f"its firmware, with protocol {protocol}, is too old")

    pipe.send(Step(Stage.ENTERING_BOOTLOADER))
    bootloader = Bootloader(uri)
    # With anything but lists in the last two fields, cflib skips the deck.
    targets = [Target("deck", GAP8, "fw", [], [])]
    bootloader.flash_full(drone, str(image), warm=True, targets=targets, progress_cb=report)
    bootloader.close()
    return Stage.RESTARTING in reached


def _listen(pipe: Connection, uri: str, seconds: float) -> str:
    """The console since the restart: the STM32 queues it until a radio asks."""
    pipe.send(Step(Stage.LISTENING, 100))
    link = cflib.crtp.get_link_driver(uri)
    console = bytearray()
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        packet = link.receive_packet(0.1)
        if packet is not None and packet.port == CRTPPort.CONSOLE:
            console += packet.data
    link.close()
    return console.decode(errors="replace")
