"""Reading a flight log back, as it was written or as a spreadsheet saved it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deckpilot.data.recording import TIME, whole_rows
from deckpilot.data.table import Block
from deckpilot.errors import DeckpilotError, naming
from deckpilot.geometry import Doubles
from deckpilot.host.flight_log import COLUMNS, FORMAT_VERSION, KINDS, TITLE

Series = dict[str, Doubles]
_NOT_FINITE = ("nan", "inf", "-inf")  # a broken model's outputs are logged as they came
_ABSURD = 1e9


@dataclass(frozen=True)
class LoggedFlight:
    """`series[kind][column]` is in the file's units and in order of time. Unknowns are NaN."""

    events: list[tuple[float, str]]
    series: dict[str, Series]
    end: float


def read_log(path: Path) -> LoggedFlight:
    with naming(path):
        blocks = list(whole_rows(path, (TIME, "kind", "text")))
        events = [
            event
            for block in blocks
            for part in [_of_kind(block, "event")]
            for event in zip(_times(part).tolist(), part.text("text"), strict=True)
        ]
        _check_version([text for _, text in events])
        for name in COLUMNS:
            if blocks[0].header.count(name) != 1:
                raise DeckpilotError(f"the header needs one column {name}; give the original log")
        for block in blocks:
            for row, kind in zip(block.rows, block.text("kind"), strict=True):
                if kind.lower() not in KINDS:
                    raise DeckpilotError(
                        f"row {row}: {kind[:40]!r} is no kind of row; correct it or delete the row"
                    )
        series = {kind: _series(blocks, kind) for kind in KINDS if kind != "event"}
    events.sort(key=lambda event: event[0])
    end = max(events[-1][0], *(float(rows[TIME].max(initial=0)) for rows in series.values()))
    return LoggedFlight(events, series, end)


def _check_version(texts: list[str]) -> None:
    versions = [text.removeprefix(TITLE).strip() for text in texts if text.startswith(TITLE)]
    if len(versions) != 1:
        raise DeckpilotError(
            f"it has {len(versions)} {TITLE!r} rows; give one log that `deckpilot fly` wrote"
        )
    if versions[0] != str(FORMAT_VERSION):
        raise DeckpilotError(
            f"it is of format version {versions[0][:20]!r} and this deckpilot reads "
            f"{FORMAT_VERSION}; upgrade deckpilot"
        )


def _of_kind(block: Block, kind: str) -> Block:
    kept = [index for index, cell in enumerate(block.text("kind")) if cell.lower() == kind]
    names = [name for name in (TIME, *KINDS[kind]) if name in block.header]
    columns = [
        ["" if cells[i].lower() in _NOT_FINITE else cells[i] for i in kept]
        for cells in map(block.text, names)
    ]
    return Block([block.rows[index] for index in kept], names, columns)


def _times(block: Block) -> Doubles:
    times = block.numbers(TIME)
    for index in np.flatnonzero(~(np.abs(times) < _ABSURD)).tolist():
        raise DeckpilotError(
            f"row {block.rows[index]}: {TIME} is empty or too large; correct it or delete the row"
        )
    return times


def _series(blocks: list[Block], kind: str) -> Series:
    parts = [_of_kind(block, kind) for block in blocks]
    times = np.concatenate([_times(part) for part in parts])
    order = times.argsort(kind="stable")
    series = {TIME: times[order]}
    for name in KINDS[kind]:
        values = np.concatenate([part.numbers(name) for part in parts])[order]
        series[name] = np.where(np.abs(values) < _ABSURD, values, np.nan)
    return series
