"""How well a classifier does on a folder with a subfolder for each class."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deckpilot.data.images import find_inputs, is_shown
from deckpilot.errors import DeckpilotError
from deckpilot.evaluate.predict import Predictor
from deckpilot.geometry import CENTRE_CROP_ROW
from deckpilot.graph.states import states_for


@dataclass(frozen=True)
class ClassScores:
    accuracy: float
    samples: int
    classes: list[str]  # in the order of the outputs
    confusion: list[list[int]]  # a row for each true class, a column for each answer


def score_classes(
    predictor: Predictor,
    folder: Path,
    classes: Sequence[str] | None = None,
    track: Callable[[range], Iterable[int]] = iter,
) -> ClassScores:
    """The answer is the largest output. A single one chooses between two classes."""
    if not any(folder.glob("*/")):
        raise DeckpilotError(
            f"the outputs of {predictor.path} are not a pose, and {folder} has no subfolders; "
            "give a folder with a subfolder for each class"
        )
    files = find_inputs(folder)
    for loose in (path for path in files if path.parent == folder):
        raise DeckpilotError(
            f"{loose} is in no class's subfolder, and {folder} is not a data set with a "
            "labels.csv; give a folder with a subfolder for each class"
        )
    owners = [path.relative_to(folder).parts[0] for path in files]
    # A trainer numbers the empty subfolders too.
    present = sorted(
        path.name for path in folder.iterdir() if path.is_dir() and is_shown(path.name)
    )
    outputs = [output.name for output in predictor.signature.outputs]
    order = list(classes or _order(present, outputs))
    numbers = _numbers(order, set(owners), max(len(outputs), 2))
    states = states_for(predictor.signature, 0, 0, CENTRE_CROP_ROW)
    results = np.array(
        [
            predictor.run(predictor.load(files[n]).image, states).output
            for n in track(range(len(files)))
        ]
    )
    answers = results.argmax(axis=1)
    if len(outputs) == 1:
        is_probability = results.min() >= 0 and results.max() <= 1
        answers = (results[:, 0] > (0.5 if is_probability else 0)).astype(int)
    confusion = np.zeros((len(order), len(order)), int)
    np.add.at(confusion, ([numbers[owner] for owner in owners], answers), 1)
    return ClassScores(float(confusion.trace() / len(files)), len(files), order, confusion.tolist())


def _order(present: list[str], outputs: list[str]) -> list[str]:
    """By the outputs' names; else sorted, as PyTorch's and Keras's loaders number subfolders."""
    count = max(len(outputs), 2)
    if len(outputs) > 1 and set(map(_plain, present)) <= set(map(_plain, outputs)):
        return outputs
    indices = list(map(str, range(count)))
    if len(present) < count and set(present) <= set(indices) and indices == sorted(indices):
        return indices
    if len(present) != count:
        raise DeckpilotError(
            f"there are {len(present)} subfolders, and the model tells {count} classes apart; "
            "give each class a subfolder, or list all in the outputs' order with --classes"
        )
    if all(map(str.isdecimal, present)) and present != sorted(present, key=int):
        raise DeckpilotError(
            "the subfolders are numbers, which a trainer may have sorted as text, with 10 before "
            "2; list them in the outputs' order with --classes"
        )
    return present


def _numbers(order: list[str], owners: set[str], count: int) -> dict[str, int]:
    if len(order) != count:
        raise DeckpilotError(f"--classes lists {len(order)} and the model has {count}; list all")
    numbers = {_plain(name): number for number, name in enumerate(order)}
    for owner in sorted(owners):
        if _plain(owner) not in numbers:
            raise DeckpilotError(f"subfolder {owner!r} is not among --classes; list it or move it")
    return {name: order.index(name) if name in order else numbers[_plain(name)] for name in owners}


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip()
