"""Turning the signals that would end or suspend the process into a landing."""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "SIGBREAK")
_BOUNCE_SECONDS = 1.0  # a hasty double press must not drop the drone


@dataclass
class Interrupts:
    """Set from a signal handler or another thread."""

    land: bool = False
    cut_motors: bool = False


@contextmanager
def landing_on_signals() -> Iterator[Interrupts]:
    """A second Ctrl-C, more than a second after the first, cuts the motors."""
    interrupts, first_press = Interrupts(), math.inf

    def handle(number: int, _: object) -> None:
        nonlocal first_press
        interrupts.land = True
        if number == signal.SIGINT:
            first_press = min(first_press, time.monotonic())
            interrupts.cut_motors |= time.monotonic() - first_press > _BOUNCE_SECONDS

    numbers = [number for number in signal.Signals if number.name in _NAMES]
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield interrupts
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
