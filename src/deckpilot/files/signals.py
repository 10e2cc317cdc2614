"""Ending on a signal without leaving work half done."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

_ENDING = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """A signal that would end the process at once lets every `finally` run first."""
    received: list[int] = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        signal.signal(number, signal.SIG_DFL)  # so that a second one does not wait
        raise SystemExit(128 + number)

    fatal = [number for number in _ENDING if signal.getsignal(number) == signal.SIG_DFL]
    with _handling(fatal, unwind, received):
        yield


@contextmanager
def postponing_signals() -> Iterator[None]:
    """For a short block that must not stop halfway."""
    received: list[int] = []
    with _handling([signal.SIGINT, *_ENDING], lambda number, _: received.append(number), received):
        yield


@contextmanager
def _handling(
    numbers: Iterable[int], handler: Callable[[int, object], None], received: list[int]
) -> Iterator[None]:
    """Afterwards the earlier handlers get the signals in `received`."""
    if threading.current_thread() is not threading.main_thread():
        numbers = ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
        for number in received:
            signal.raise_signal(number)
