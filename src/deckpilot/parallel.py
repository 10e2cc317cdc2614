"""A job's parts, done on all cores and given back in order."""

import os
import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import lru_cache
from typing import Any, TypeVar

from deckpilot.workers import worker_pool

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")
_unpickled = lru_cache(1)(pickle.loads)


def in_parallel(
    work: Callable[[_Part], _Result], parts: Sequence[_Part], jobs: int | None = None
) -> Iterator[_Result]:
    """Only a few results wait at any time, and each process unpacks `work` once."""
    jobs = min(jobs or usable_cores(), len(parts))
    if jobs <= 1:
        yield from map(work, parts)
        return
    pickled, pending = pickle.dumps(work), deque[Future[_Result]]()
    with worker_pool(jobs) as pool:
        for part in parts:
            pending.append(pool.submit(_do, pickled, part))
            if len(pending) > 2 * jobs:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _do(pickled: bytes, part: object) -> Any:
    return _unpickled(pickled)(part)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
