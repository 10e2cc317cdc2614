"""The model that comes with the package, which users call `default`."""

from pathlib import Path

NAME = "default"
_FOLDER = Path(__file__).parent


def model_path(path: Path) -> Path:
    """The shipped int8 model for `default`; any other path as it is."""
    return _FOLDER / "default.onnx" if _is_default(path) else path


def checkpoint_path(path: Path) -> Path:
    """The shipped model's float form for `default`; any other path as it is."""
    return _FOLDER / "default.pt" if _is_default(path) else path


def _is_default(path: Path) -> bool:
    """A user's own file of that name comes first."""
    return str(path) == NAME and not path.exists()
