"""The columns of a pickled pandas DataFrame, read without pandas and without running its code.

Every class or function that the pickle names becomes a stand-in that only keeps its arguments.
That goes for NumPy's too, whose own unpickling trusts the file with pointers.
"""

import mmap
import pickle
import pickletools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError

MAX_BYTES = 16 * 2**30

_PACKAGES = ("pandas", "numpy", "pyarrow", "datetime", "pytz")
_BUILT_INS = ("slice", "bytes", "bytearray", "encode", "partial")
_NUMBER_TYPE = re.compile(r"[<>|=](?:[iu][1248]|f[248]|b1)")


class _StandIn:
    __slots__ = ("arguments", "state")
    arguments: tuple[Any, ...]
    state: Any

    def __new__(cls, *arguments: object, **_: object) -> Self:
        self = super().__new__(cls)
        self.arguments, self.state = arguments, None
        return self

    def __setstate__(self, state: object) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_StandIn]:
        if module.partition(".")[0] not in _PACKAGES and name not in _BUILT_INS:
            raise DeckpilotError(
                f"it refers to {f'{module}.{name}'[:80]!r}, which is not plain data, and nothing "
                "in it was run; give a pickled DataFrame of arrays and numbers"
            )
        return type(name, (_StandIn,), {"__slots__": ()})


class PickledFrame:
    """As pandas 0.24 to 3 write it. The whole file is held in memory, once."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise DeckpilotError("there is no such file; give the path of a .pickle file")
        if path.stat().st_size > MAX_BYTES:
            raise DeckpilotError(f"it is larger than {MAX_BYTES >> 30} GiB; split it with pandas")
        with path.open("rb") as file, _understood():
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                _check_sizes(content)
            # Python 2, which wrote the recordings, keeps pixels in strings.
            frame = _Unpickler(file, encoding="latin1").load()
            names, blocks = _names_and_blocks(frame.state.get("_mgr") or frame.state["_data"])
            self._places = {
                str(names[place]): (block, row)
                for block, places in blocks
                for row, place in enumerate(_places(places, len(names)))
            }
        self.names = list(self._places)

    def column(self, name: str) -> list[Any]:
        """The column's cells, each to be given to `numbers`."""
        block, row = self._places[name]
        with _understood():
            return list(_array(block)[row])


def numbers(cell: Any) -> NDArray[Any]:
    """A cell that holds a number, an array or a list of numbers, as an array."""
    with _understood():
        if isinstance(cell, list | tuple):
            values = np.array([_array(item).item() for item in cell])
        else:
            values = _array(cell)
    if values.dtype.kind not in "uif":
        raise DeckpilotError("it holds something other than numbers; correct or drop the row")
    return values


@contextmanager
def _understood() -> Iterator[None]:
    try:
        yield
    except DeckpilotError:
        raise
    except Exception as error:  # a foreign structure can fail in any way
        raise DeckpilotError(
            "it is damaged, compressed or not a pandas DataFrame of numbers; "
            "unpack it, or save it again with `DataFrame.to_pickle`"
        ) from error


def _check_sizes(content: mmap.mmap) -> None:
    """The unpickler allocates whatever a damaged length or memo index asks for."""
    for opcode, argument, _ in pickletools.genops(content):  # type: ignore[arg-type]
        if opcode.name.endswith(("PUT", "FRAME")) and (argument or 0) > len(content):
            raise ValueError(opcode.name)


def _names_and_blocks(manager: _StandIn) -> tuple[list[Any], list[tuple[Any, Any]]]:
    if manager.arguments:
        stored, axes = manager.arguments[:2]
        blocks = [block.arguments[:2] for block in stored]
    else:  # before pandas 1.3
        layout = manager.state[3]["0.14.1"]
        blocks, axes = [(b["values"], b["mgr_locs"]) for b in layout["blocks"]], layout["axes"]
    names = axes[0].arguments[1]["data"]
    if _kind(names) == "ArrowStringArray":
        stored = names.state.get("_pa_array") or names.state["_data"]
        _, count, _, first, (_, ends, text) = stored.arguments[0][:5]
        bounds = np.frombuffer(_bytes(ends.arguments[0]), "<i8")[first : first + count + 1]
        return [_bytes(text.arguments[0])[a:b].decode() for a, b in pairwise(bounds)], blocks
    if _kind(names) == "__pyx_unpickle_NDArrayBacked":
        names = names.state[1]
    return [name if isinstance(name, str) else "" for name in _array(names)], blocks


def _places(stored: Any, count: int) -> list[int]:
    if _kind(stored) == "slice":
        return list(range(count)[slice(*stored.arguments)])
    return [int(place) for place in _array(stored)]


def _array(stored: Any) -> NDArray[Any]:
    """Numbers, or for an array of objects their stand-ins."""
    match _kind(stored):
        case "_reconstruct":
            _, shape, dtype, fortran, data = stored.state
            order = "F" if fortran else "C"
        case "_frombuffer":
            data, dtype, shape, order = stored.arguments[:4]
        case "scalar":
            (dtype, data), shape, order = stored.arguments, (), "C"
        case _:
            is_number = isinstance(stored, int | float | np.number)
            return np.asarray(stored if is_number else None)
    if isinstance(data, list):
        return np.fromiter(data, object, len(data)).reshape(shape)  # always listed row by row
    code = dtype.state[1] + dtype.arguments[0]
    if not _NUMBER_TYPE.fullmatch(code):
        raise ValueError(code)
    values: NDArray[Any] = np.frombuffer(_bytes(data), code)
    if order == "K":  # stored with its axes permuted
        return values.reshape(shape).transpose(stored.arguments[4])
    return values.reshape(shape, order="F" if order == "F" else "C")


def _bytes(stored: Any) -> bytes:
    if _kind(stored) in ("encode", "bytearray"):
        return _bytes(stored.arguments[0])
    return stored.encode("latin1") if isinstance(stored, str) else bytes(memoryview(stored))


def _kind(stored: object) -> str:
    return type(stored).__name__ if isinstance(stored, _StandIn) else ""
