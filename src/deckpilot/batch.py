"""Many jobs on several cores. A result may be kept in a file, and is then not worked for again."""

import json
import os
import pickle
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from deckpilot import children
from deckpilot.errors import DeckpilotError
from deckpilot.files import replacing_file
from deckpilot.report.progress import tracked

FORMAT_VERSION = 2

Result = dict[str, Any]  # of JSON values
Work = Callable[[Any], Result]


class Job(NamedTuple):
    name: str
    part: object  # what the work is called with
    path: Path | None = None  # where the result is kept
    origin: object = None  # all that the result depends on, as JSON values


def finish(work: Work, jobs: Sequence[Job], processes: int, title: str) -> list[Result]:
    """Each job's result, in order. Each process gets one copy of `work`, for all its jobs."""
    results = list(map(_kept, jobs))
    pending = [job for job, result in zip(jobs, results, strict=True) if result is None]
    if (processes := min(processes, len(pending))) > 1:
        done = iter(_in_children(work, pending, processes, title))
    else:
        done = iter([_do(work, job) for job in tracked(pending, title)])
    return [next(done) if result is None else result for result in results]


def _kept(job: Job) -> Result | None:
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        content = json.loads(job.path.read_bytes() if job.path else b"")
        if (content["format"], content["of"]) == (FORMAT_VERSION, job.origin):
            return dict(content["outcome"])
    return None


def _do(work: Work, job: Job) -> Result:
    result = work(job.part)
    if job.path:
        content = {"format": FORMAT_VERSION, "of": job.origin, "outcome": result}
        with replacing_file(job.path) as staging:
            staging.write_text(json.dumps(content) + "\n", "utf-8")
    return result


def _in_children(work: Work, jobs: Sequence[Job], processes: int, title: str) -> list[Result]:
    idle = queue.SimpleQueue[children.Child]()

    def in_a_child(job: Job) -> Result:
        child = idle.get()
        child.send(pickle.dumps(job))  # as bytes, or the pipe's thread would import modules too
        result: Result | Exception | None = child.receive()
        idle.put(child)
        if result is None:
            raise DeckpilotError(f"the process of {job.name} died; try it with one job at a time")
        if isinstance(result, Exception):
            raise result
        return result

    with ThreadPoolExecutor(processes) as pool, ExitStack() as stack:
        for _ in range(processes):
            idle.put(child := children.Child("deckpilot.batch"))
            stack.callback(child.kill)
            child.send(pickle.dumps(work))
        futures = [pool.submit(in_a_child, job) for job in jobs]
        return [future.result() for future in tracked(futures, title)]


def _serve() -> None:
    pipe, given = children.parent(), queue.SimpleQueue[bytes]()

    def listen() -> None:
        while message := pipe.receive():
            given.put(message)
        os._exit(0)  # a job may take hours, and nobody waits for it now

    threading.Thread(target=listen, daemon=True).start()
    work = pickle.loads(given.get())
    while True:
        try:
            pipe.send(_do(work, pickle.loads(given.get())))
        except (DeckpilotError, OSError) as failure:
            pipe.send(failure)


if __name__ == "__main__":
    _serve()
