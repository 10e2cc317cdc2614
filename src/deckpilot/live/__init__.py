"""The live view. Rerun runs in a process of its own, and whatever it cannot take is dropped."""

import atexit
import os
import sys
import webbrowser
from contextlib import suppress
from importlib.util import find_spec

from deckpilot.children import Child
from deckpilot.errors import DeckpilotError
from deckpilot.host.flight_log.entries import Entry

FRAME_RATE = 10.0
_BATCH_SECONDS, _STARTING_SECONDS = 0.04, 120.0


class LiveView:
    """It is served until this program ends, which in a terminal waits for Ctrl-C."""

    def __init__(self, title: str, *, has_drone: bool = True) -> None:
        if not find_spec("rerun"):
            raise DeckpilotError("the live view needs Rerun; run `pip install 'deckpilot[live]'`")
        self._child = Child("deckpilot.live.viewer", _private_environment(), _BATCH_SECONDS)
        self._child.send((title, has_drone))
        self.url: str = self._child.receive(_STARTING_SECONDS)
        if not self.url:
            self._child.kill()
            raise DeckpilotError("the live view did not start; reinstall 'deckpilot[live]'")
        self.process_id = self._child.process.pid
        print(f"Live view: {self.url}", file=sys.stderr, flush=True)
        self._is_watched = os.isatty(0) and os.isatty(2)
        if self._is_watched:
            webbrowser.open(self.url)
        atexit.register(self._linger)

    def show(self, entry: Entry, *, wait: bool = False) -> None:
        """With `wait`, nothing is dropped."""
        self._child.send(entry, wait=wait)

    def serve(self) -> None:
        print("The live view is served until Ctrl-C.", file=sys.stderr, flush=True)
        with suppress(KeyboardInterrupt):
            while self._child.is_open:
                self._child.receive(0.2)
        self.close()

    def close(self) -> None:
        atexit.unregister(self._linger)
        self._child.kill()

    def _linger(self) -> None:
        self.serve() if self._is_watched else self.close()


def _private_environment() -> dict[str, str]:
    """Rerun sends no analytics where CI is set, unless its own variables say otherwise."""
    marks = "RERUN", "OTEL_", "TELEMETRY"
    kept = {name: value for name, value in os.environ.items() if not any(m in name for m in marks)}
    return kept | {"CI": "1", "TELEMETRY_ENABLED": "false", "RUST_LOG": "error"}
