"""A geopose run's folder: what it was started with, the decoded data, and a folder a network."""

import json
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from deckpilot.errors import DeckpilotError
from deckpilot.files import FolderKind, replacing_file, working_in
from deckpilot.train.runs import SETTINGS_FILE

CACHE_FOLDER = "cache"
FORMAT_VERSION = 1
_RUN = FolderKind("geopose run", SETTINGS_FILE, ('"as_published"', '"autoencoder"'))
_DATA_KEYS = {"data": "labels", "pixels": "images or heights"}


def training_in(folder: Path) -> AbstractContextManager[None]:
    return working_in(folder, _RUN, (SETTINGS_FILE, CACHE_FOLDER))


def record_settings(folder: Path, settings: Mapping[str, object]) -> None:
    """Once a network has begun to train, they and the data must stay as they were."""
    path, wanted = folder / SETTINGS_FILE, {"format": FORMAT_VERSION, **settings}
    if any(folder.glob(f"*/{SETTINGS_FILE}")):
        try:
            found = dict(json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError) as error:
            raise DeckpilotError(f"{path} is damaged; train into another folder") from error
        for key in (key for key in wanted if found.get(key, wanted[key]) != wanted[key]):
            if key in _DATA_KEYS:
                raise DeckpilotError(
                    f"{folder} holds a run on other {_DATA_KEYS[key]}; "
                    "give another folder to train on these"
                )
            raise DeckpilotError(
                f"{folder} holds a run whose {key} is {found[key]!r}, not {wanted[key]!r}; "
                "repeat its command to resume it, or give another folder"
            )
    with replacing_file(path) as staging:
        staging.write_text(json.dumps(wanted, indent=2) + "\n", "utf-8")
