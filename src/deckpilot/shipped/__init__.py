"""The models that come with the package, which users call by name."""

from pathlib import Path

NAME = "default"
NAMES = NAME, "wary"
FOLDER = Path(__file__).parent


def model_path(path: Path) -> Path:
    """The int8 file for a shipped model's name; any other path as it is."""
    return FOLDER / f"{path}.onnx" if _is_shipped(path) else path


def checkpoint_path(path: Path) -> Path:
    """The float form for a shipped model's name; any other path as it is."""
    return FOLDER / f"{path}.pt" if _is_shipped(path) else path


def _is_shipped(path: Path) -> bool:
    """A user's own file of that name comes first."""
    return str(path) in NAMES and not path.exists()
