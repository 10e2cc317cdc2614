"""Logging what any model on the deck puts out."""

import csv
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from deckpilot.errors import DeckpilotError
from deckpilot.firmware.messages import Prediction
from deckpilot.host.deck import Deck
from deckpilot.host.drone import MessageLink

FORMAT_VERSION = 2
_OWN_COLUMNS = ("format", "build", "time_s", "frame", "flags")
_POLL_SECONDS, _PATIENCE_SECONDS = 0.005, 5.0


def listen(link: MessageLink, path: Path, seconds: float = math.inf) -> int:
    """Write a new CSV with a row for each prediction, until the time is up or Ctrl-C.

    Returns the number of rows. Each reaches the disk at once, as soon as the names are known.
    """
    if path.exists():
        raise DeckpilotError(f"{path} exists already; give the name of a new file")
    deck, start, table = Deck(link), time.monotonic(), _Table(path)
    with suppress(KeyboardInterrupt):
        while (now := time.monotonic() - start) < (seconds if table.rows else _PATIENCE_SECONDS):
            for arrival in deck.poll():
                if isinstance(arrival, Prediction) and deck.status:
                    table.add(now, deck.status.build_id, arrival)
            if deck.has_settled_names:
                table.write(deck.output_names or ())
            time.sleep(_POLL_SECONDS)
    table.write(deck.output_names or ())
    if not table.rows:
        raise DeckpilotError("the deck sent no prediction; check its LED, and the address")
    return table.rows


def column_names(names: Sequence[str], count: int) -> list[str]:
    """The model's own, where they are distinct and no spreadsheet takes them for a formula."""
    columns, taken = [], set(_OWN_COLUMNS)
    for index in range(count):
        name = " ".join(names[index].split()) if index < len(names) else ""
        while not name or name[0] in "=+-@" or name.casefold() in taken:
            name = f"output_{index}_{name}".rstrip("_")
        columns.append(name)
        taken.add(name.casefold())
    return columns


class _Table:
    def __init__(self, path: Path) -> None:
        self.rows = 0
        self._path, self._waiting = path, list[list[object]]()

    def add(self, time: float, build_id: int, prediction: Prediction) -> None:
        build = f"id {build_id:016x}"  # as text, or a spreadsheet may read a number
        own = FORMAT_VERSION, build, f"{time:.4f}", prediction.frame, prediction.flags
        self._waiting.append([*own, *(f"{value:.9g}" for value in prediction.outputs)])
        self.rows += 1

    def write(self, names: Sequence[str]) -> None:
        is_first, rows, self._waiting = len(self._waiting) == self.rows, self._waiting, []
        if not rows:
            return
        with self._path.open("x" if is_first else "a", encoding="utf-8", newline="") as file:
            header = [*_OWN_COLUMNS, *column_names(names, len(rows[0]) - len(_OWN_COLUMNS))]
            csv.writer(file).writerows([header] * is_first + rows)
