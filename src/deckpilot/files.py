"""Writing results so that a failure leaves nothing half-written."""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from deckpilot.errors import DeckpilotError


def _staging_path(target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")


@contextmanager
def replacing_file(target: Path) -> Iterator[Path]:
    """Yield a path to write; it becomes `target` only if the block succeeds."""
    if target.is_dir():
        raise DeckpilotError(f"{target} is a folder; give the name of a file to write")
    staging = _staging_path(target)
    try:
        yield staging
        os.replace(staging, target)
    finally:
        staging.unlink(missing_ok=True)


@contextmanager
def filling_folder(target: Path, marker: str, owned: Sequence[str] = ()) -> Iterator[Path]:
    """Yield an empty folder whose entries move into `target` only if the block succeeds.

    A `target` that already holds files must hold `marker`, the sign of an earlier run of the same
    command. Its entries of the same names are replaced, and the others are left alone, apart from
    those named in `owned`, which would be stale.
    """
    if target.exists() and not target.is_dir():
        raise DeckpilotError(f"{target} is a file; give the name of a folder to write")
    if target.exists() and any(target.iterdir()) and not (target / marker).exists():
        raise DeckpilotError(f"{target} already holds other files; give a new or empty folder")
    staging = _staging_path(target.resolve())
    staging.mkdir()
    try:
        yield staging
        target.mkdir(exist_ok=True)
        entries = sorted(staging.iterdir(), key=lambda path: path.name == marker)
        for name in (*owned, *(entry.name for entry in entries if entry.is_dir())):
            if (target / name).is_dir():
                shutil.rmtree(target / name)
            (target / name).unlink(missing_ok=True)
        for entry in entries:
            shutil.move(entry, target / entry.name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
