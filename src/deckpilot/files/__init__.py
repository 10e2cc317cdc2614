"""Writing results so that nothing is left half-written, and nothing of the user's is lost."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from deckpilot.errors import DeckpilotError
from deckpilot.files.folders import (
    FolderKind,
    adding_to_folder,
    changed_files,
    check_folder,
    claim_folder,
    file_digest,
    kept_folder,
    own_files,
    replacing_folder,
    working_in,
)
from deckpilot.files.staging import replacing_file, staging_beside

__all__ = [
    "FolderKind",
    "adding_to_folder",
    "changed_files",
    "check_folder",
    "claim_folder",
    "file_digest",
    "filling_folder",
    "kept_folder",
    "own_files",
    "replacing_file",
    "replacing_folder",
    "working_in",
]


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
    with staging_beside(target.resolve()) as staging:
        yield staging
        target.mkdir(exist_ok=True)
        entries = sorted(staging.iterdir(), key=lambda path: path.name == marker)
        for name in (*owned, *(entry.name for entry in entries if entry.is_dir())):
            if (target / name).is_dir():
                shutil.rmtree(target / name)
            (target / name).unlink(missing_ok=True)
        for entry in entries:
            shutil.move(entry, target / entry.name)
