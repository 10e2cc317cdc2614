"""A run's folder: the best model, the metrics, and what is needed to carry on after a kill."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from deckpilot.errors import DeckpilotError
from deckpilot.files import replacing_file

MODEL_FILE, METRICS_FILE, SETTINGS_FILE, STATE_FILE = (
    "model.pt",
    "metrics.csv",
    "run.json",
    "resume.pt",
)
FORMAT_VERSION = 1


def check_folder(folder: Path, settings: Mapping[str, object]) -> None:
    """A folder is either new, or holds a run with these very settings."""
    path, wanted = folder / SETTINGS_FILE, _recorded(settings)
    if not path.exists():
        if folder.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
            raise DeckpilotError(f"{folder} already holds other files; give a new or empty folder")
        return
    try:
        found = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise DeckpilotError(f"{path} is damaged; train into another folder") from error
    for key in wanted:
        if found.get(key) != wanted.get(key):
            raise DeckpilotError(
                f"{folder} holds a run whose {key} is {found.get(key)!r}, not {wanted.get(key)!r}; "
                "repeat its command to resume it, or give another folder"
            )


def open_run(folder: Path, settings: Mapping[str, object]) -> dict[str, Any] | None:
    """Start a run, or return the state in which it was left."""
    check_folder(folder, settings)
    with replacing_file(folder / SETTINGS_FILE) as staging:
        staging.write_text(json.dumps(_recorded(settings), indent=2) + "\n", "utf-8")
    if not (folder / STATE_FILE).exists():
        return None
    try:
        return dict(torch.load(folder / STATE_FILE, map_location="cpu", weights_only=True))
    except Exception as error:  # torch raises many types for a damaged file
        raise DeckpilotError(
            f"{folder / STATE_FILE} is damaged; train into another folder, "
            f"starting from {folder / MODEL_FILE}"
        ) from error


def save_state(folder: Path, state: Mapping[str, Any]) -> None:
    if history := state["history"]:
        with (
            replacing_file(folder / METRICS_FILE) as staging,
            staging.open("w", newline="") as file,
        ):
            writer = csv.DictWriter(file, history[0])
            writer.writeheader()
            writer.writerows({key: f"{value:.6g}" for key, value in row.items()} for row in history)
    with replacing_file(folder / STATE_FILE) as staging:
        torch.save(dict(state), staging)


def _recorded(settings: Mapping[str, object]) -> dict[str, object]:
    return dict(json.loads(json.dumps({"format": FORMAT_VERSION, **settings})))
