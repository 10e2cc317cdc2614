"""`deckpilot.rehearse_many`: seeds on all cores, into one table and one page."""

import csv
import pickle
import queue
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import cloudpickle

from deckpilot import children
from deckpilot.controllers import Controller
from deckpilot.dronesim.faults import Fault
from deckpilot.dronesim.layout import Room
from deckpilot.errors import DeckpilotError
from deckpilot.files import FolderKind, replacing_folder
from deckpilot.flying import FileName, rehearsed, tell
from deckpilot.flying.choice import AnyModel, choose
from deckpilot.host.flight.plan import Settings
from deckpilot.parallel import usable_cores
from deckpilot.report.progress import tracked

MAX_SEEDS = 10_000
TABLE_FILE, PAGE_FILE = "flights.csv", "index.html"
_KIND = FolderKind("folder of rehearsals", TABLE_FILE, ("seed,distance_error_m",))


@dataclass(frozen=True)
class Rehearsals:
    table: list[dict[str, Any]]  # each flight's seed, summary and log
    page: Path


def rehearse_many(
    model: AnyModel | None,
    controller: Controller | str,
    folder: FileName,
    *,
    seeds: Iterable[int] | int = 8,
    jobs: int | None = None,
    scenario: str | Room | None = None,
    firmware: bool = False,
    multiranger: bool = False,
    faults: Sequence[Fault] = (),
    **settings: Unpack[Settings],
) -> Rehearsals:
    """Each flight gets its own copy of the controller, as that is now."""
    from deckpilot.host.flight_log.report import compare_flights  # which no worker needs

    numbers = list(dict.fromkeys(range(seeds) if isinstance(seeds, int) else map(int, seeds)))
    if not 0 < len(numbers) <= MAX_SEEDS or (jobs is not None and jobs < 1):
        raise DeckpilotError(f"give 1 to {MAX_SEEDS:,} seeds, and at least one job")
    choice = choose(model, controller, live=False, **settings)
    options = {"firmware": firmware, "multiranger": multiranger, "faults": faults}
    try:
        task = cloudpickle.dumps((choice, scenario, options))
    except (TypeError, pickle.PicklingError) as error:
        raise DeckpilotError(
            f"the controller cannot be copied ({error}); let it open files when it is first called"
        ) from error
    with replacing_folder(Path(folder), _KIND) as staging:
        logs = [staging / f"seed-{seed}.csv" for seed in numbers]
        parts = [(task, seed, log) for seed, log in zip(numbers, logs, strict=True)]
        results = _flown(parts, min(jobs or usable_cores(), len(parts)))
        table = [
            {"seed": seed, **summary, "log": log.name}
            for seed, log, (summary, _, _) in zip(numbers, logs, results, strict=True)
        ]
        with (staging / TABLE_FILE).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, table[0])
            writer.writeheader()
            writer.writerows(table)
        compare_flights(logs, staging / PAGE_FILE)
    notes = dict.fromkeys(note for _, _, own in results for note in own)
    tell(next((traceback for _, traceback, _ in results if traceback), None), list(notes))
    return Rehearsals(
        [row | {"log": Path(folder, row["log"])} for row in table], Path(folder, PAGE_FILE)
    )


_Result = tuple[dict[str, Any], str | None, tuple[str, ...]]


def _flown(parts: list[tuple[bytes, int, Path]], jobs: int) -> list[_Result]:
    if jobs == 1:
        return [_fly(*part) for part in tracked(parts, "rehearsing")]
    idle = queue.SimpleQueue[children.Child]()

    def in_a_child(part: tuple[bytes, int, Path]) -> _Result:
        child = idle.get()
        child.send(part)
        result: _Result | Exception | None = child.receive()
        idle.put(child)
        if result is None:
            raise DeckpilotError(f"the process of seed {part[1]} died; rehearse that seed alone")
        if isinstance(result, Exception):
            raise result
        return result

    with ThreadPoolExecutor(jobs) as pool, ExitStack() as stack:
        for _ in range(jobs):
            idle.put(child := children.Child("deckpilot.flying.many"))
            stack.callback(child.kill)
        futures = [pool.submit(in_a_child, part) for part in parts]
        return [future.result() for future in tracked(futures, "rehearsing")]


def _fly(task: bytes, seed: int, log: Path) -> _Result:
    choice, scenario, options = pickle.loads(task)
    flight = rehearsed(choice, scenario, seed, log, **options)
    return flight.summary(), flight.traceback, flight.notes


if __name__ == "__main__":
    pipe = children.parent()
    while given := pipe.receive():
        try:
            pipe.send(_fly(*given))
        except (DeckpilotError, OSError) as failure:
            pipe.send(failure)
