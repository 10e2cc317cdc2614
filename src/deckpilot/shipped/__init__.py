"""The models that come with the package, which users call by name."""

from pathlib import Path

from deckpilot.errors import DeckpilotError

NAME = "default"
_ONLY_INT8 = "paper-stateless", "paper-stateful"
FOLDER = Path(__file__).parent


def model_path(path: Path) -> Path:
    """The int8 file for a shipped model's name; any other path as it is."""
    return FOLDER / f"{path}.onnx" if _is_shipped(path) else path


def checkpoint_path(path: Path) -> Path:
    """The float form for a shipped model's name; any other path as it is."""
    if _is_shipped(path) and str(path) in _ONLY_INT8:
        raise DeckpilotError(f"{path} is shipped only as int8; give {NAME} or a checkpoint")
    return FOLDER / f"{path}.pt" if _is_shipped(path) else path


def _is_shipped(path: Path) -> bool:
    """A user's own file of that name comes first."""
    return str(path) in (NAME, *_ONLY_INT8) and not path.exists()
