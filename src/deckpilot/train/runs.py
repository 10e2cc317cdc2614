"""A run's folder: the best model, the metrics, and what is needed to carry on after a kill."""

import csv
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from deckpilot.errors import DeckpilotError
from deckpilot.files import replacing_file
from deckpilot.train.checkpoint import save_tensors

MODEL_FILE, METRICS_FILE, SETTINGS_FILE, STATE_FILE = (
    "model.pt",
    "metrics.csv",
    "run.json",
    "resume.pt",
)
FORMAT_VERSION = 1
_DATA_KEYS = ("labels", "data")


def recorded_settings(folder: Path) -> dict[str, Any]:
    """Nothing if the folder is new."""
    path = folder / SETTINGS_FILE
    if not path.exists():
        if folder.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
            raise DeckpilotError(f"{folder} already holds other files; give a new or empty folder")
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise DeckpilotError(f"{path} is damaged; train into another folder") from error


def check_folder(folder: Path, settings: Mapping[str, object], may_continue: bool = False) -> None:
    """A folder is either new, or holds a run that these settings resume or continue."""
    found, wanted = recorded_settings(folder), _recorded(settings)
    is_longer = may_continue and wanted["epochs"] > found.get("epochs", 0)
    for key in _differences(found, wanted):
        if key in _DATA_KEYS and not is_longer:
            longer = f", or more than its {found.get('epochs')} epochs to continue it on these"
            raise DeckpilotError(
                f"{folder} holds a run on other frames or labels; "
                f"give another folder to start again{longer * may_continue}"
            )
        if not (is_longer and key in ("epochs", *_DATA_KEYS)):
            raise DeckpilotError(
                f"{folder} holds a run whose {key} is {found[key]!r}, not {wanted[key]!r}; "
                "repeat its command to resume it, or give another folder"
            )


def open_run(
    folder: Path, settings: Mapping[str, object], may_continue: bool
) -> dict[str, Any] | None:
    """Start a run, or return the state in which it was left.

    A finished run that is given more epochs begins a new stage, and its model is set aside.
    """
    check_folder(folder, settings, may_continue)
    found, wanted, state = recorded_settings(folder), _recorded(settings), _read_state(folder)
    if state:
        state = {"steps": found.get("steps"), "first_epoch": 0, "compared_from": 0} | state
    if state and (changed := _differences(found, wanted)):
        done = len(state["history"])
        if done < found["epochs"]:
            raise DeckpilotError(
                f"{folder} has done {done} of its {found['epochs']} epochs; "
                "repeat its command to finish it before you continue it"
            )
        if any(key in _DATA_KEYS for key in changed):
            state["compared_from"] = done  # losses on other frames say nothing
        state |= {"step": 0, "first_epoch": done}
        with replacing_file(folder / f"model-{done}-epochs.pt") as staging:
            shutil.copyfile(folder / MODEL_FILE, staging)
    if state and found != wanted:
        save_state(folder, state)
    with replacing_file(folder / SETTINGS_FILE) as staging:
        staging.write_text(json.dumps(wanted, indent=2) + "\n", "utf-8")
    return state


def _differences(found: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """What a run did not record, it is not held to."""
    return [
        key
        for key in wanted
        if key in found
        and (
            _differences(found[key], wanted[key])
            if isinstance(found[key], dict) and isinstance(wanted[key], dict)
            else found[key] != wanted[key]
        )
    ]


def _read_state(folder: Path) -> dict[str, Any] | None:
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
            writer = csv.DictWriter(file, history[0] | history[-1])
            writer.writeheader()
            writer.writerows({key: f"{value:.6g}" for key, value in row.items()} for row in history)
    save_tensors(state, folder / STATE_FILE)


def _recorded(settings: Mapping[str, object]) -> dict[str, Any]:
    return dict(json.loads(json.dumps({"format": FORMAT_VERSION, **settings})))
