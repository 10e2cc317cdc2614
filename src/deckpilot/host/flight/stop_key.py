"""The emergency stop's key. It has its own, since people repeat Ctrl-C without meaning more."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from deckpilot.host.flight.signals import Interrupts

STOP_KEY = "X"
_POLL_SECONDS = 0.02

if sys.platform == "win32":
    import msvcrt
    import time

    @contextmanager
    def _keyboard() -> Iterator[Callable[[], bytes] | None]:
        def read() -> bytes:
            time.sleep(_POLL_SECONDS)
            return msvcrt.getch() if msvcrt.kbhit() else b""

        while sys.stdin.isatty() and msvcrt.kbhit():
            msvcrt.getch()
        yield read if sys.stdin.isatty() else None

else:
    import select
    import termios
    import tty

    @contextmanager
    def _keyboard() -> Iterator[Callable[[], bytes] | None]:
        """Yields a function that waits a moment for keys, if a terminal is ours to read."""
        try:
            terminal = sys.stdin.fileno()
            before = termios.tcgetattr(terminal)
            is_ours = os.tcgetpgrp(terminal) == os.getpgrp()
        except (OSError, ValueError, termios.error):
            is_ours = False
        if not is_ours:
            yield None
            return

        def read() -> bytes:
            if not select.select([terminal], [], [], _POLL_SECONDS)[0]:
                return b""
            if not (keys := os.read(terminal, 64)):
                raise OSError("the terminal has closed")
            return keys

        tty.setcbreak(terminal)  # which also discards what was typed before
        try:
            yield read
        finally:
            with suppress(termios.error):
                termios.tcsetattr(terminal, termios.TCSAFLUSH, before)


@contextmanager
def cutting_motors_on_key(interrupts: Interrupts) -> Iterator[bool]:
    """Yields whether there is a keyboard."""
    ended = threading.Event()

    def listen(read: Callable[[], bytes]) -> None:
        with suppress(OSError):
            while not ended.is_set():
                keys = read().upper()
                # Pasted text and the sequences of other keys may hold the letter too.
                interrupts.cut_motors |= set(keys) == set(STOP_KEY.encode())

    with _keyboard() as read:
        thread = threading.Thread(target=listen, args=(read,), daemon=True)
        if read:
            thread.start()
        try:
            yield read is not None
        finally:
            ended.set()
            if read:
                thread.join()
