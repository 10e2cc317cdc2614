"""Output folders. Each holds a record of what was written there, and only that is replaced."""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePosixPath, PureWindowsPath

from deckpilot.errors import DeckpilotError
from deckpilot.files.signals import postponing_signals
from deckpilot.files.staging import locked, remove_if_empty, staging_in, sweep

RECORD_FILE, KEPT_FOLDER = ".deckpilot.json", "kept"
FORMAT_VERSION = 1
_UNKNOWN = ""  # no file has this digest, so such a file is never thrown away
_MARKER_BYTES = 1 << 16

Digests = dict[str, str]  # by each file's path in the folder


@dataclass(frozen=True)
class FolderKind:
    """What one command writes.

    A folder without a record is of this kind if a file matches the pattern `marker` and has all
    the `signs` in its text. The files that match `usual` are then taken for the command's.
    Files in the subfolder `bulk` are only ever added, so the record leaves them out.
    """

    name: str
    marker: str
    signs: tuple[str, ...]
    usual: tuple[str, ...] = ()
    bulk: str | None = None

    def marks(self, folder: Path) -> bool:
        for path in filter(Path.is_file, folder.glob(self.marker)):
            with path.open("rb") as file:
                start = file.read(_MARKER_BYTES)
            if all(sign.encode() in start for sign in self.signs):
                return True
        return False


def replacing_folder(target: Path, kind: FolderKind) -> AbstractContextManager[Path]:
    """Yield an empty folder. If the block succeeds, its files take the place of all earlier ones.

    The user's own files stay, and earlier ones that the user changed move to `kept/`.
    """
    return _writing(target, kind, (), keep_earlier=False)


def adding_to_folder(
    target: Path, kind: FolderKind, extended: Collection[str] = ()
) -> AbstractContextManager[Path]:
    """As `replacing_folder`, but earlier files of other names stay.

    `extended` names files that the block reads from `target` and writes again with more in them.
    """
    return _writing(target, kind, extended, keep_earlier=True)


def claim_folder(target: Path, kind: FolderKind) -> None:
    """Make `target` a folder of this kind, for work that is written there bit by bit."""
    with adding_to_folder(target, kind):
        pass


@contextmanager
def working_in(target: Path, kind: FolderKind, preparations: Collection[str]) -> Iterator[None]:
    """Claim `target` for the block. If that refuses before it has any result, nothing stays.

    `preparations` names the files and folders that the block writes before its first result.
    """
    made = [path for path in (target, *target.parents) if not path.exists()]
    was_empty = not any(target.glob("[!.]*"))
    claim_folder(target, kind)
    try:
        yield
    except (DeckpilotError, OSError):
        found = list(target.glob("[!.]*"))
        if was_empty and all(path.name in preparations for path in found):
            for path in (*found, target / RECORD_FILE):
                (shutil.rmtree if path.is_dir() else os.unlink)(path)
            for path in made:
                remove_if_empty(path)
        raise


def check_folder(target: Path, kind: FolderKind) -> None:
    """Refuse a folder that cannot take this kind of result, before the work for it starts."""
    if os.path.lexists(target) and not target.is_dir():
        raise DeckpilotError(f"{target} is a file; give the name of a folder to write")
    if record := _read_record(target):
        if record[0] != kind.name and any((target / name).exists() for name in record[1]):
            raise DeckpilotError(
                f"{target} already holds other files, of a {record[0]}; give a new or empty folder"
            )
        if record[0] == kind.name:
            return
    if any(target.glob("[!.]*")) and not kind.marks(target):
        raise DeckpilotError(f"{target} already holds other files; give a new or empty folder")


def changed_files(folder: Path, names: Iterable[str]) -> list[str]:
    """Those of `names` that differ from the folder's record, as far as it has one."""
    recorded = (_read_record(folder) or ("", {}))[1]
    return [n for n in names if recorded.get(n) and recorded[n] != file_digest(folder / n)]


def has_record(folder: Path) -> bool:
    return _read_record(folder) is not None


def own_files(target: Path, kind: FolderKind) -> list[str]:
    return list(_earlier(target, kind, []))


def kept_folder(target: Path) -> Path:
    """An unused place within `target` for files that the user may still want."""
    places = (Path(KEPT_FOLDER, str(number)) for number in count(1))
    return next(place for place in places if not os.path.lexists(target / place))


def file_digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _writing(
    target: Path, kind: FolderKind, extended: Collection[str], *, keep_earlier: bool
) -> Iterator[Path]:
    check_folder(target, kind)
    read = {name: file_digest(target / name) for name in extended}
    sweep(target)
    sweep(target.parent, target.name)
    # Inside the target if it exists: it may be a drive of its own, or all that the user may write.
    with staging_in(target if target.exists() else target.parent, target) as staging:
        new = staging / "new"
        new.mkdir()
        yield new
        names = sorted(_files(new), key=lambda name: (name == kind.marker, "/" not in name, name))
        recorded = (name for name in names if not name.startswith(f"{kind.bulk}/"))
        digests = {name: file_digest(new / name) or _UNKNOWN for name in recorded}
        _write_record(new, kind, digests)
        if not target.exists():
            try:
                new.rename(target)
                return
            except OSError:
                if not target.is_dir():  # or else another command has just made it
                    raise
        with locked(target):
            check_folder(target, kind)
            for name, digest in read.items():
                if file_digest(target / name) != digest:
                    raise DeckpilotError(f"{target / name} changed meanwhile; repeat the command")
            earlier = _earlier(target, kind, names) | {n: d for n, d in read.items() if d}
            if keep_earlier:
                _write_record(new, kind, earlier | digests)
                earlier = {name: earlier[name] for name in names if name in earlier}
            _move_in(new, target, names, earlier)


def _files(folder: Path) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        place = Path(parent).relative_to(folder)
        yield from ((place / name).as_posix() for name in names)


def _earlier(target: Path, kind: FolderKind, names: list[str]) -> Digests:
    """The files that this kind of command wrote before."""
    if record := _read_record(target):
        return record[1]
    usual = (path for pattern in kind.usual for path in target.glob(pattern))
    found = (*usual, *(target / name for name in names))
    return {path.relative_to(target).as_posix(): _UNKNOWN for path in found if path.is_file()}


def _move_in(new: Path, target: Path, names: list[str], earlier: Digests) -> None:
    folders = {str(parent) for name in names for parent in PurePosixPath(name).parents}
    in_the_way = [
        *(n for n in folders if os.path.lexists(target / n) and not (target / n).is_dir()),
        *(n for n in names if os.path.lexists(target / n) and not _may_go(n, new, target, earlier)),
    ]
    if in_the_way:
        raise DeckpilotError(
            f"{target / in_the_way[0]} was not written by deckpilot and would be overwritten; "
            "move it away, or give another folder"
        )
    changed = [
        name
        for name, digest in earlier.items()
        if file_digest(target / name) not in (None, digest, file_digest(new / name))
    ]
    with postponing_signals():
        for folder in folders:
            (target / folder).mkdir(parents=True, exist_ok=True)
        _set_aside(target, changed)
        for name in earlier.keys() - names:
            if (target / name).is_file():
                (target / name).unlink()
                for parent in PurePosixPath(name).parents:
                    if str(parent) not in folders:
                        remove_if_empty(target / parent)
        for name in (*names, RECORD_FILE):
            shutil.move(new / name, target / name)


def _may_go(name: str, new: Path, target: Path, earlier: Digests) -> bool:
    path = target / name
    return path.is_file() and (name in earlier or file_digest(path) == file_digest(new / name))


def _set_aside(target: Path, names: list[str]) -> None:
    if not names:
        return
    kept = target / kept_folder(target)
    for name in names:
        (kept / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(target / name, kept / name)
    more = f" and {len(names) - 1} more" if len(names) > 1 else ""
    logging.getLogger(__name__).warning(
        "note: moved %s%s to %s, to keep any changes of yours", names[0], more, kept
    )


def _write_record(folder: Path, kind: FolderKind, digests: Digests) -> None:
    record = {"format": FORMAT_VERSION, "kind": kind.name, "files": digests}
    (folder / RECORD_FILE).write_text(json.dumps(record, indent=1) + "\n", "utf-8", newline="\n")


def _read_record(folder: Path) -> tuple[str, Digests] | None:
    """The kind's name and the files. A damaged record counts as none, which loses nothing."""
    try:
        record = json.loads((folder / RECORD_FILE).read_bytes())
        if record["format"] > FORMAT_VERSION:
            raise DeckpilotError(f"{folder} was written by a newer deckpilot; upgrade deckpilot")
        files = {name: str(digest) for name, digest in record["files"].items()}
        if any(path.anchor or ".." in path.parts for path in map(PureWindowsPath, files)):
            return None
        return str(record["kind"]), files
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
