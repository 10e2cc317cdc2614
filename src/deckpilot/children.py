"""A module of ours in a process of its own, and a pipe to it that never makes the sender wait.

Unlike multiprocessing, it does not import the user's script again.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any

_UNSENT, _UNREAD = 20_000, 1000
_PARTING_SECONDS = 5.0


class Pipe:
    """Carries any object but None. If the other end stops reading, the oldest are dropped.

    With a `period`, they leave in batches, which wakes the writing thread less often.
    """

    def __init__(self, reader: IO[bytes], writer: IO[bytes], period: float = 0.0) -> None:
        self.is_open = True  # until `receive` has found the end
        self._unsent, self._unread = deque[object](maxlen=_UNSENT), queue.Queue[Any](_UNREAD)
        self._wake, self._is_closing = threading.Event(), False
        self._writing = threading.Thread(target=self._write, args=(writer, period), daemon=True)
        self._writing.start()
        threading.Thread(target=self._read, args=(reader,), daemon=True).start()

    def send(self, message: object, *, wait: bool = False) -> None:
        """With `wait`, nothing is dropped."""
        while wait and len(self._unsent) == _UNSENT and self._writing.is_alive():
            time.sleep(0.01)
        self._unsent.append(message)
        self._wake.set()

    def receive(self, timeout: float | None = None) -> Any:
        """None if nothing came in time, or ever will."""
        message = None
        with suppress(queue.Empty):
            message = self._unread.get(timeout=timeout) if self.is_open else None
            self.is_open = message is not None
        return message

    def close(self) -> None:
        """What is waiting gets a moment to leave."""
        self._is_closing = True
        self._wake.set()
        self._writing.join(_PARTING_SECONDS)

    def _write(self, writer: IO[bytes], period: float) -> None:
        with suppress(OSError), writer:
            while self._unsent or not self._is_closing:
                self._wake.wait(None if not (self._unsent or self._is_closing) else 0)
                self._wake.clear()
                for _ in range(len(self._unsent)):
                    pickle.dump(self._unsent.popleft(), writer)
                writer.flush()
                time.sleep(period)

    def _read(self, reader: IO[bytes]) -> None:
        try:
            with suppress(EOFError, OSError, pickle.UnpicklingError), reader:
                while True:
                    self._unread.put(pickle.load(reader))
        finally:
            self._unread.put(None)


class Child(Pipe):
    """The terminal's Ctrl-C does not reach it. It is to end when its pipe closes."""

    def __init__(
        self, module: str, environment: Mapping[str, str] = os.environ, period: float = 0.0
    ) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**environment, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert self.process.stdin
        assert self.process.stdout
        super().__init__(self.process.stdout, self.process.stdin, period)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self.close()


def parent() -> Pipe:
    """In the child. Whatever it prints from now on goes to standard error."""
    reader, writer = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return Pipe(reader, writer)
