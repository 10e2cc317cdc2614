"""A flight's progress on standard error."""

import math
import os
from contextlib import suppress

from deckpilot.firmware.pilot.binding import Phase
from deckpilot.host.flight.plan import Progress
from deckpilot.host.links.streams import Outbox

_STANDARD_ERROR = 2
_REDRAW_SECONDS = 0.2


class StatusLine:
    """Redrawn on a terminal; elsewhere, a line for each phase.

    Its own thread writes it, so a paused terminal or a full pipe never halts the flight.
    """

    def __init__(self, keys: str = "") -> None:
        self._keys = keys
        self._is_live = os.isatty(_STANDARD_ERROR)
        self._outbox = Outbox(_write)
        self._phase: Phase | None = None
        self._drawn = -math.inf

    def show(self, progress: Progress) -> None:
        is_due = self._is_live and progress.time - self._drawn > _REDRAW_SECONDS
        if progress.phase == self._phase and not is_due:
            return
        self._phase, self._drawn = progress.phase, progress.time
        line = f"{describe(progress)} {self._keys or f'{progress.predictions} predictions'}"
        if self._is_live:
            self._outbox.put(f"\r{line:<79}", "line")
        else:
            self._outbox.put(f"{line}\n")

    def close(self) -> None:
        self._outbox.put("\n" * self._is_live)
        self._outbox.close()


def describe(progress: Progress) -> str:
    parts = [f"{progress.time:5.1f} s", f"{progress.phase:<10}"]
    if state := progress.state:
        person = progress.person
        away = f"{math.dist(person[:2], state.position[:2]):.1f} m" if person else "unseen"
        parts += [f"z {state.position[2]:.1f} m", *[f"person {away}"] * progress.follows]
        parts.append(f"{state.battery_volts:.1f} V")
    return "  ".join(parts)


def _write(text: str) -> None:
    with suppress(OSError):  # the terminal may be gone
        os.write(_STANDARD_ERROR, text.encode())
