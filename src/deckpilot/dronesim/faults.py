"""What can be made to go wrong in a simulated flight."""

import errno
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from numbers import Real
from pathlib import Path
from random import Random

import numpy as np

from deckpilot.dronesim.world import World
from deckpilot.errors import DeckpilotError
from deckpilot.firmware.messages import Message, Prediction
from deckpilot.host.flight_log import FlightLog
from deckpilot.host.flight_log.entries import Tap

FROM_POWER_ON = -math.inf


class Failure(StrEnum):
    WIFI_STALL = "wifi-stall"  # what was sent meanwhile arrives late, in a burst
    SILENT_DECK = "silent-deck"
    NO_FRAMES = "no-frames"
    REPEATED_FRAME = "repeated-frame"
    NAN_PREDICTIONS = "nan-predictions"
    WILD_PREDICTIONS = "wild-predictions"
    LOW_BATTERY = "low-battery"
    NO_POSITION = "no-position"
    FULL_DISK = "full-disk"
    RADIO_LOSS = "radio-loss"  # for good, it stands for a dead host too
    HELD_COMMANDS = "held-commands"  # states still come, as when the ESP32's router is blocked


@dataclass(frozen=True)
class Fault:
    """`start` is on the scenario's clock, or with `from_launch` counts from before the take-off.

    A battery does not recover, nor does a log.
    """

    failure: Failure
    start: float = FROM_POWER_ON
    seconds: float | None = None  # None is for good
    from_launch: bool = False

    def __post_init__(self) -> None:
        if self.failure not in list(Failure):
            raise DeckpilotError(f"there is no failure {self.failure!r}; use {', '.join(Failure)}")
        if not (isinstance(self.start, Real) and self.start < math.inf):
            raise DeckpilotError(f"a fault's start is {self.start!r}; give a time in seconds")
        if self.seconds is not None and not (isinstance(self.seconds, Real) and self.seconds > 0):
            raise DeckpilotError(
                f"a fault's seconds are {self.seconds!r}; give more than 0, or None for good"
            )

    def holds(self, world: World) -> bool:
        began = (
            0.0
            if self.start == FROM_POWER_ON
            else self.start + (0 if self.from_launch else world.began)
        )
        return began <= world.time < began + (self.seconds or math.inf)


def check_faults(faults: object) -> None:
    if not (isinstance(faults, Sequence) and all(isinstance(one, Fault) for one in faults)):
        raise DeckpilotError("give the faults as a list, such as [Fault(Failure.RADIO_LOSS, 5)]")


def failures_now(faults: Sequence[Fault], world: World) -> set[Failure]:
    return {fault.failure for fault in faults if fault.holds(world)}


def corrupted(message: Message, failures: set[Failure], random: Random) -> Message:
    if not isinstance(message, Prediction) or not message.rest:
        return message
    outputs = message.outputs.copy()
    if Failure.WILD_PREDICTIONS in failures:  # each of them could be true, and claims a person
        x = random.uniform(0.3, 9)
        pose = x, x * random.uniform(-1, 1), random.uniform(-2, 2), random.uniform(-3, 3)
        outputs[:4] = pose[: len(outputs)]
        outputs[4:] = 1
    if Failure.NAN_PREDICTIONS in failures:
        outputs[random.randrange(len(outputs))] = np.nan
    return replace(message, rest=outputs.tobytes())


class FillingLog(FlightLog):
    """Once the disk is full, a write stores half of its bytes and fails.

    A log that is not to be `kept` gets only enough rows to find the disk full.
    """

    def __init__(
        self, path: Path, is_full: Callable[[], bool], tap: Tap | None, *, kept: bool
    ) -> None:
        self._is_kept = kept
        super().__init__(path, tap)
        write = self._file.write

        def write_while_there_is_room(data: bytes) -> int:
            if not is_full():
                return write(data)
            write(data[: len(data) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        self._file.write = write_while_there_is_room  # type: ignore[method-assign, assignment]

    def _record(self, time: float, kind: str, values: Sequence[float], name: str = "") -> None:
        if self._is_kept or self._is_flush_due(time):
            super()._record(time, kind, values, name)

    def _later(self, job: Callable[[], None]) -> None:
        job()  # at once, since a thread would not keep to simulated time
