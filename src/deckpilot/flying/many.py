"""`deckpilot.rehearse_many`: seeds on all cores, into one table and one page."""

import hashlib
import pickle
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import cloudpickle

from deckpilot import batch
from deckpilot.controllers import Controller
from deckpilot.dronesim.faults import Fault
from deckpilot.dronesim.layout import Room
from deckpilot.errors import DeckpilotError
from deckpilot.files import FolderKind, claim_folder, replacing_folder
from deckpilot.flying import FileName, rehearsed, tell
from deckpilot.flying.choice import AnyModel, choose
from deckpilot.host.flight.plan import Settings
from deckpilot.host.flight_log import remove_log
from deckpilot.parallel import usable_cores

MAX_SEEDS = 10_000
TABLE_FILE, _RESUMABLE_FOLDER = "flights.csv", "flights"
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
    resume: bool = False,
    scenario: str | Room | None = None,
    lab: bool = False,
    firmware: bool = False,
    multiranger: bool = False,
    faults: Sequence[Fault] = (),
    **settings: Unpack[Settings],
) -> Rehearsals:
    """Each flight gets its own copy of the controller, as that is now.

    With `resume`, flights are kept, and flown again only if anything but your own code changed.
    """
    # No worker needs these.
    from deckpilot.dronesim.outcomes import origin_of, summary_section, summary_table
    from deckpilot.host.flight_log.report import compare_flights
    from deckpilot.report.page import PAGE_FILE, write_csv

    numbers = list(dict.fromkeys(range(seeds) if isinstance(seeds, int) else map(int, seeds)))
    if not 0 < len(numbers) <= MAX_SEEDS or (jobs is not None and jobs < 1):
        raise DeckpilotError(f"give 1 to {MAX_SEEDS:,} seeds, and at least one job")
    choice = choose(model, controller, settings, live=False)
    options = {"lab": lab, "firmware": firmware, "multiranger": multiranger, "faults": faults}
    try:
        task = cloudpickle.dumps((choice, scenario, options))
    except (TypeError, pickle.PicklingError) as error:
        raise DeckpilotError(
            f"the controller cannot be copied ({error}); let it open files when it is first called"
        ) from error
    posters = scenario.posters if isinstance(scenario, Room) else ()
    pictures = [hashlib.sha256(Path(poster.file).read_bytes()).digest() for poster in posters]
    built_in = controller if isinstance(controller, str) else None
    origin = origin_of(choice.onnx, choice.plan, scenario, options, pictures, built_in)
    target = Path(folder)
    if resume:
        claim_folder(target, _KIND)
    with replacing_folder(target, _KIND) as staging:
        names = [Path(_RESUMABLE_FOLDER * resume, f"seed-{seed}.csv") for seed in numbers]
        logs = [(target if resume else staging) / name for name in names]
        for log in logs:
            if not log.exists():
                log.with_suffix(".json").unlink(missing_ok=True)
        batched = [
            batch.Job(
                f"seed {seed}", (seed, log), log.with_suffix(".json") if resume else None, origin
            )
            for seed, log in zip(numbers, logs, strict=True)
        ]
        results = batch.finish(partial(_fly, task), batched, jobs or usable_cores(), "rehearsing")
        table = [
            {"seed": seed, **result["summary"], "log": name.as_posix()}
            for seed, name, result in zip(numbers, names, results, strict=True)
        ]
        write_csv(staging / TABLE_FILE, table[0], (row.values() for row in table))
        compare_flights(logs, staging / PAGE_FILE, summary_section(summary_table({(): table})))
    notes = dict.fromkeys(note for result in results for note in result["notes"])
    tell(next(filter(None, (result["traceback"] for result in results)), None), list(notes))
    return Rehearsals([row | {"log": target / row["log"]} for row in table], target / PAGE_FILE)


def _fly(task: bytes, part: tuple[int, Path]) -> batch.Result:
    (choice, scenario, options), (seed, log) = pickle.loads(task), part
    remove_log(log)  # of a flight that was cut short, or is outdated
    flight = rehearsed(choice, scenario, seed, log, **options)
    return {"summary": flight.summary(), "traceback": flight.traceback, "notes": flight.notes}
