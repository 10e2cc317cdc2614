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
from typing import Any

import cflib.crtp
from cflib.bootloader import Bootloader, Target
from cflib.crazyflie import Crazyflie
from cflib.crazyflie.mem.deck_memory import DeckMemory, SyncDeckMemoryManager
from cflib.crazyflie.syncCrazyflie import SyncCrazyflie
from cflib.crtp.crtpstack import CRTPPort

# The only target ever named. The STM32 maps this memory to the GAP8's flash from 0x40000 on, above
# the bootloader, and takes no flash address from the host.
GAP8 = "bcAI:gap8"
# Firmware 2023.06. Protocol 5 includes releases from before the GAP8 flasher was rewritten.
OLDEST_PROTOCOL = 6


class FlashStep(Enum):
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
    stage: FlashStep
    percent: int = 0


@dataclass(frozen=True)
class Failed:
    cause: str


@dataclass(frozen=True)
class Finished:
    console: str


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
    pipe.send(Step(FlashStep.CONNECTING))
    drone = Crazyflie()
    SyncCrazyflie(uri, cf=drone).open_link()
    if (protocol := drone.platform.get_protocol_version()) < OLDEST_PROTOCOL:
        raise RuntimeError(f"its firmware, with protocol {protocol}, is too old")

    pipe.send(Step(FlashStep.ENTERING_BOOTLOADER))
    bootloader = _WatchedBootloader(uri, pipe)
    # With anything but lists in the last two fields, cflib skips the deck.
    targets = [Target("deck", GAP8, "fw", [], [])]
    bootloader.flash_full(drone, str(image), warm=True, targets=targets)
    bootloader.close()
    return bootloader.stage is FlashStep.RESTARTING


class _WatchedBootloader(Bootloader):  # type: ignore[misc]
    """Tells the stage from what cflib does, since the words of its messages may change.

    It wraps cflib's classes for good, which suits a process that ends after one flash.
    """

    def __init__(self, uri: str, pipe: Connection) -> None:
        super().__init__(uri)
        self.stage, self._pipe = FlashStep.ENTERING_BOOTLOADER, pipe
        query, write = SyncDeckMemoryManager.query_decks, DeckMemory.write_sync

        def watched_query(manager: Any) -> Any:
            decks = query(manager)
            if self.stage is FlashStep.FINDING_DECK and GAP8 in (d.name for d in decks.values()):
                self._reach(FlashStep.RESETTING_DECK)
            return decks

        def watched_write(deck: Any, address: int, data: bytes, _: object = None) -> Any:
            view = memoryview(data)  # or cflib copies all that is left for each packet
            if done := write(deck, address, view, lambda _, at: self._reach(FlashStep.WRITING, at)):
                self._reach(FlashStep.RESTARTING, 100)
            return done

        SyncDeckMemoryManager.query_decks, DeckMemory.write_sync = watched_query, watched_write

    def reset_to_firmware(self, boot_delay: float = 0.0) -> Any:
        if self.stage is FlashStep.ENTERING_BOOTLOADER:
            self._reach(FlashStep.FINDING_DECK)
        return super().reset_to_firmware(boot_delay)

    def _reach(self, stage: FlashStep, percent: int = 0) -> None:
        self.stage = stage
        self._pipe.send(Step(stage, percent))


def _listen(pipe: Connection, uri: str, seconds: float) -> str:
    """The console since the restart: the STM32 queues it until a radio asks."""
    pipe.send(Step(FlashStep.LISTENING, 100))
    link = cflib.crtp.get_link_driver(uri)
    console = bytearray()
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        packet = link.receive_packet(0.1)
        if packet is not None and packet.port == CRTPPort.CONSOLE:
            console += packet.data
    link.close()
    return console.decode(errors="replace")
