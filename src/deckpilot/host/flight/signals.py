"""Turning the signals that would end or suspend the process into a landing."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "SIGBREAK")


@dataclass
class Interrupts:
    """Set from a signal handler or another thread."""

    land: bool = False
    cut_motors: bool = False


@contextmanager
def landing_on_signals() -> Iterator[Interrupts]:
    """However often they come. Only the main thread can take them."""
    interrupts = Interrupts()

    def handle(*_: object) -> None:
        interrupts.land = True

    is_main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in signal.Signals if number.name in _NAMES and is_main]
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield interrupts
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
