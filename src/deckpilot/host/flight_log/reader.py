"""Reading a flight log back, as it was written or as a spreadsheet saved it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deckpilot.data.recording import TIME, whole_rows
from deckpilot.data.table import Block
from deckpilot.errors import DeckpilotError, naming
from deckpilot.geometry import Doubles
from deckpilot.host.flight_log import COLUMNS, FORMAT_VERSION, KINDS, NAMED_KINDS, TITLE

Series = dict[str, Doubles]
_NOT_FINITE = ("nan", "inf", "-inf")  # a broken model's outputs are logged as they came
_ABSURD = 1e9
_COLUMNS_OF_VERSION_1 = COLUMNS[: COLUMNS.index("value")]


@dataclass(frozen=True)
class LoggedFlight:
    """`series[kind][column]` is in the file's units and in order of time. Unknowns are NaN.

    `named[kind][name]` holds the kinds whose rows have a name.
    """

    path: Path
    events: list[tuple[float, str]]
    series: dict[str, Series]
    named: dict[str, dict[str, Series]]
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
        version = _version([text for _, text in events])
        for name in COLUMNS if version > 1 else _COLUMNS_OF_VERSION_1:
            if blocks[0].header.count(name) != 1:
                raise DeckpilotError(f"the header needs one column {name}; give the original log")
        for block in blocks:
            for row, kind in zip(block.rows, block.text("kind"), strict=True):
                if kind.lower() not in KINDS:
                    raise DeckpilotError(
                        f"row {row}: {kind[:40]!r} is no kind of row; correct it or delete the row"
                    )
        found = {kind: _series(blocks, kind) for kind in KINDS if kind != "event"}
    series = {kind: rows for kind, (rows, _) in found.items()}
    named = {kind: _by_name(*found[kind]) for kind in NAMED_KINDS}
    events.sort(key=lambda event: event[0])
    end = max(events[-1][0], *(float(rows[TIME].max(initial=0)) for rows in series.values()))
    return LoggedFlight(path, events, series, named, end)


def _version(texts: list[str]) -> int:
    versions = [text.removeprefix(TITLE).strip() for text in texts if text.startswith(TITLE)]
    if len(versions) != 1:
        raise DeckpilotError(
            f"it has {len(versions)} {TITLE!r} rows; give one log that `deckpilot fly` wrote"
        )
    if versions[0] not in map(str, range(1, FORMAT_VERSION + 1)):
        raise DeckpilotError(
            f"it is of format version {versions[0][:20]!r} and this deckpilot reads "
            f"up to {FORMAT_VERSION}; upgrade deckpilot"
        )
    return int(versions[0])


def _of_kind(block: Block, kind: str) -> Block:
    kept = [index for index, cell in enumerate(block.text("kind")) if cell.lower() == kind]
    names = [name for name in (TIME, *KINDS[kind], "name") if name in block.header]
    columns = [
        ["" if name != "name" and cells[i].lower() in _NOT_FINITE else cells[i] for i in kept]
        for name in names
        for cells in [block.text(name) if kept else []]
    ]
    return Block([block.rows[index] for index in kept], names, columns)


def _times(block: Block) -> Doubles:
    times = block.numbers(TIME)
    for index in np.flatnonzero(~(np.abs(times) < _ABSURD)).tolist():
        raise DeckpilotError(
            f"row {block.rows[index]}: {TIME} is empty or too large; correct it or delete the row"
        )
    return times


def _series(blocks: list[Block], kind: str) -> tuple[Series, list[str]]:
    """With each row's name."""
    parts = [part for block in blocks if (part := _of_kind(block, kind)).rows]
    times = np.concatenate([[], *(_times(part) for part in parts)])
    order = times.argsort(kind="stable")
    series = {TIME: times[order]}
    if any(name not in part.header for part in parts for name in KINDS[kind]):
        raise DeckpilotError(f"a log of version 1 has no {kind} rows; give the original log")
    for name in KINDS[kind]:
        values = np.concatenate([[], *(part.numbers(name) for part in parts)])[order]
        series[name] = np.where((np.abs(values) < _ABSURD) | (name == "frame"), values, np.nan)
    has_names = kind in NAMED_KINDS and all("name" in part.header for part in parts)
    names = [name for part in parts for name in part.text("name")] if has_names else []
    return series, [names[index] for index in order] if names else []


def _by_name(series: Series, names: list[str]) -> dict[str, Series]:
    places = dict[str, list[int]]()
    for index, name in enumerate(names):
        places.setdefault(name, []).append(index)
    return {
        name: {column: values[chosen] for column, values in series.items()}
        for name, chosen in places.items()
    }
