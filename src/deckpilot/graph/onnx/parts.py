"""What an operator is given to write its ONNX form with, and to read itself back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from deckpilot.graph.tensor import DTYPES, Bounds, Grid, Tensor

Outline = dict[str, Any]  # JSON: what a layer's reader needs besides its stored arrays


class Named(NamedTuple):
    name: str
    tensor: Tensor


class Writer:
    """Adds nodes and constants, whose names lie under `prefix`. The empty key is the prefix."""

    def __init__(self, prefix: str, nodes: list[NodeProto], constants: list[TensorProto]) -> None:
        self.prefix, self.nodes, self.constants = prefix, nodes, constants

    def under(self, prefix: str) -> "Writer":
        return Writer(prefix, self.nodes, self.constants)

    def node(self, operator: str, inputs: list[str], key: str = "", **attributes: Any) -> str:
        name = self._name(key)
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, key: str, values: ArrayLike, dtype: type[np.generic] = np.int64) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), self._name(key)))
        return self._name(key)

    def cast(self, x: str, dtype: type[np.generic], key: str = "") -> str:
        return self.node("Cast", [x], key, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def result(self, x: str, bounds: Bounds) -> str:
        return self.cast(x, DTYPES[bounds])

    def _name(self, key: str) -> str:
        return "/".join(filter(None, (self.prefix, key)))


@dataclass(frozen=True)
class Stored:
    """One layer of a file: its outline, and the constants that its `Writer` added."""

    prefix: str
    outline: Outline
    constants: Mapping[str, TensorProto]

    @property
    def name(self) -> str:
        return str(self.outline["name"])

    @property
    def bounds(self) -> Bounds:
        return Bounds(*map(int, self.outline["bounds"]))

    @property
    def grid(self) -> Grid | None:
        if "scale" not in self.outline:
            return None
        return Grid(np.array(self.outline["scale"], np.float64), self.integers("zero"))

    def array(self, key: str, dtype: type[np.generic]) -> NDArray[Any]:
        stored = numpy_helper.to_array(self.constants[f"{self.prefix}/{key}"])
        return stored.astype(dtype, casting="no")

    def integers(self, key: str) -> NDArray[np.int64]:
        return np.array(self.outline[key], np.int64)


def grid_outline(grid: Grid | None) -> Outline:
    return {"scale": grid.scale.tolist(), "zero": grid.zero.tolist()} if grid else {}
