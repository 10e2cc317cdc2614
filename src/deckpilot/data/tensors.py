"""A model's input as `.npy` or `.npz`, in the layout and type of the model's own file."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError, naming

SUFFIXES = (".npy", ".npz")
MAX_BYTES = 2**28


def read_tensors(path: Path) -> dict[str, NDArray[Any]]:
    """By name. The one of an `.npy` file has the empty name."""
    with naming(path):
        try:
            if path.suffix.lower() == ".npy":
                return {"": np.lib.format.open_memmap(path, mode="r")}
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                    raise DeckpilotError(
                        f"it holds over {MAX_BYTES >> 20} MiB; save one input a file"
                    )
            with np.load(path, allow_pickle=False) as stored:
                return {name: np.asarray(values) for name, values in stored.items()}
        except OSError as error:
            raise DeckpilotError(f"{error.strerror or error}; give a .npy or .npz file") from error
        except DeckpilotError:
            raise
        except Exception as error:  # NumPy's header parser and zipfile raise many types
            raise DeckpilotError("it is damaged, or not from numpy.save or numpy.savez") from error
