"""A folder of predictions, which grows with each batch, and its archive for the challenge."""

import json
import shutil
import tarfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from deckpilot.errors import DeckpilotError
from deckpilot.files import FolderKind, adding_to_folder, file_digest, kept_folder, own_files
from deckpilot.geopose import formats

SUBMISSION_FILE, INDEX_FILE = "submission.tar.gz", "predictions.json"
FORMAT_VERSION = 1
_HANDED_IN = ("*_AGL*.tif", "*_VFLOW*.json")
PREDICTIONS = FolderKind(
    "geopose prediction", INDEX_FILE, ('{"format": 1',), (*_HANDED_IN, "*_RECT*.png")
)


def outputs_of(image: Path, folder: Path) -> tuple[Path, Path, Path]:
    """The heights, the label and the view from above."""
    heights, label, view = (
        formats.sibling(folder / image.name, k) for k in ("AGL", "VFLOW", "RECT")
    )
    return heights, label, view.with_suffix(".png")


@contextmanager
def adding_predictions(folder: Path, images: Sequence[Path]) -> Iterator[Path]:
    """Yield a folder for the images' outputs. The archive then holds them and all earlier ones."""
    with adding_to_folder(folder, PREDICTIONS, (SUBMISSION_FILE, INDEX_FILE)) as staging:
        digests, kept = _read_index(folder), staging / kept_folder(folder)
        for image in images:
            outputs, digest = outputs_of(image, folder), file_digest(image)
            if digests.get(outputs[0].name, digest) != digest:  # another image of the same name
                kept.mkdir(parents=True, exist_ok=True)
                for path in filter(Path.is_file, outputs):
                    shutil.copyfile(path, kept / path.name)
            digests[outputs[0].name] = digest
        yield staging
        _write_archive(folder, staging)
        index = {"format": FORMAT_VERSION, "images": digests}
        (staging / INDEX_FILE).write_text(json.dumps(index) + "\n", "utf-8")


def _read_index(folder: Path) -> dict[str, str | None]:
    try:
        return dict(json.loads((folder / INDEX_FILE).read_bytes())["images"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}


def _write_archive(folder: Path, staging: Path) -> None:
    loose = [folder / name for name in own_files(folder, PREDICTIONS) if "/" not in name]
    paths = {
        path.name: path
        for path in (*loose, *staging.iterdir())
        if path.is_file() and any(map(path.match, _HANDED_IN))
    }
    with tarfile.open(staging / SUBMISSION_FILE, "w:gz", compresslevel=1, dereference=True) as new:
        for name, path in sorted(paths.items()):
            new.add(path, name)
        if not (folder / SUBMISSION_FILE).exists():
            return
        try:  # the user may have kept only the archive of a batch
            with tarfile.open(folder / SUBMISSION_FILE) as earlier:
                for member in earlier:
                    if member.isfile() and member.name not in paths:
                        new.addfile(member, earlier.extractfile(member))
        except (tarfile.TarError, EOFError, zlib.error) as error:
            raise DeckpilotError(f"{folder / SUBMISSION_FILE} is damaged; delete it") from error
