"""Hidden folders in which results are written, until they are complete."""

import errno
import os
import platform
import shutil
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import chain, takewhile
from pathlib import Path

from deckpilot.errors import DeckpilotError

_PATTERN = f".?*.{'[0-9a-f]' * 8}.partial"
_THIS_COMPUTER = f"deckpilot-{zlib.crc32(os.fsencode(platform.node())):08x}"
_IDLE_SECONDS = 24 * 3600
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing_file(target: Path) -> Iterator[Path]:
    """Yield a path to write; it becomes `target` only if the block succeeds."""
    if target.is_dir():
        raise DeckpilotError(f"{target} is a folder; give the name of a file to write")
    _sweep_once(target.absolute().parent)
    with staging_in(target.parent, target) as staging:
        yield staging / target.name
        os.replace(staging / target.name, target)


@contextmanager
def staging_in(parent: Path, target: Path) -> Iterator[Path]:
    """A folder that goes when the block ends, as do any parents that were made for nothing.

    The system's errors name `target`, since the user never heard of this folder.
    """
    missing = list(takewhile(lambda path: not path.exists(), (parent, *parent.parents)))
    with ExitStack() as stack:
        for folder in reversed(missing):
            stack.callback(remove_if_empty, folder)
        try:
            while True:  # again if another process sweeps between the making and the locking
                staging = parent / f".{_THIS_COMPUTER}.{os.urandom(4).hex()}.partial"
                stack.callback(shutil.rmtree, staging, ignore_errors=True)
                staging.mkdir(parents=True)
                stack.enter_context(locked(staging))
                if staging.exists():
                    break
            yield staging
        except OSError as error:
            names = f"{error.filename} {error.filename2}"
            if staging.name in names or (error.filename is None and error.errno in NO_ROOM):
                error.filename = str(target)
            raise


def sweep(folder: Path, target_name: str | None = None) -> None:
    """Remove what killed processes left. A living one holds the lock on its own.

    Another computer's lock may not show on a network drive, and 0.1.0, which put the target's name
    in front, took none. So theirs go only when they have long been idle, or are being redone.
    """
    for path in folder.glob(_PATTERN):
        maker = path.name[1:].rsplit(".", 2)[0]
        with locked(path, wait=False) as unlocked, suppress(OSError):
            if unlocked and (maker in (_THIS_COMPUTER, target_name) or _is_idle(path)):
                (shutil.rmtree if path.is_dir() else os.unlink)(path)


def _is_idle(path: Path) -> bool:
    since = time.time() - _IDLE_SECONDS
    return all(part.lstat().st_mtime < since for part in chain([path], path.rglob("*")))


_sweep_once = lru_cache(sweep)  # listing a folder for each of its files would take quadratic time


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Yield whether the lock is held. Windows and some network drives have no such locks."""
    with ExitStack() as stack:
        held = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                held = True
        yield held


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
