"""Logging what any model on the deck puts out."""

import csv
import math
import time
from contextlib import suppress
from pathlib import Path

from deckpilot.errors import DeckpilotError
from deckpilot.firmware.messages import Prediction, Status
from deckpilot.host.deck import Deck
from deckpilot.host.drone import MessageLink

FORMAT_VERSION = 1
_POLL_SECONDS, _PATIENCE_SECONDS = 0.005, 5.0


def listen(link: MessageLink, path: Path, seconds: float = math.inf) -> int:
    """Write a new CSV with a row for each prediction, until the time is up or Ctrl-C.

    Returns the number of rows. Each reaches the disk at once.
    """
    if path.exists():
        raise DeckpilotError(f"{path} exists already; give the name of a new file")
    deck, start, rows = Deck(link), time.monotonic(), 0
    with suppress(KeyboardInterrupt):
        while (now := time.monotonic() - start) < (seconds if rows else _PATIENCE_SECONDS):
            for arrival in deck.poll():
                if isinstance(arrival, Prediction) and deck.status:
                    _append(path, now, deck.status, arrival, is_first=not rows)
                    rows += 1
            time.sleep(_POLL_SECONDS)
    if not rows:
        raise DeckpilotError("the deck sent no prediction; check its LED, and the address")
    return rows


def _append(
    path: Path, now: float, status: Status, prediction: Prediction, *, is_first: bool
) -> None:
    row = {
        "format": FORMAT_VERSION,
        "build": f"id {status.build_id:016x}",  # as text, or a spreadsheet may read a number
        "time_s": f"{now:.4f}",
        "frame": prediction.frame,
        "flags": prediction.flags,
    } | {f"output_{index}": f"{value:.9g}" for index, value in enumerate(prediction.outputs)}
    with path.open("x" if is_first else "a", newline="") as file:
        writer = csv.DictWriter(file, row)
        if is_first:
            writer.writeheader()
        writer.writerow(row)
