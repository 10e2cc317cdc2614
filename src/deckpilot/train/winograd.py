"""3x3 convolutions in a quarter of the multiplications (Lavin and Gray), for training on a CPU.

Maps are (rows, columns, batch, channels), which makes every step one batched matrix product.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

_POINTS = np.array([0, 1, -1, 0.5, -0.5, 2, -2])  # and infinity; further ones lose precision


class _Axis(NamedTuple):
    spread: Tensor  # from a padded line to every tile's points
    taps: Tensor  # from three weights to one tile's points
    gather: Tensor  # from the products at those points to the line


def convolve(maps: Tensor, weights: Tensor) -> Tensor:
    """With stride 1 and padding 1. `weights` are as `Conv2d` holds them."""
    rows, columns, count, channels = maps.shape
    down, across = _axis(rows), _axis(columns)
    high = len(down.spread)
    taps = torch.kron(down.taps, across.taps) @ weights.permute(2, 3, 1, 0).reshape(9, -1)
    tiled = taps.view(len(down.taps), 1, -1).expand(-1, high // len(down.taps), -1)
    points = _along(across.spread, _along(down.spread, maps, 1), high)
    blocks = high * len(across.taps)
    products = points.view(blocks, -1, channels) @ tiled.reshape(blocks, channels, -1)
    lines = _along(down.gather, _along(across.gather, products, high), 1)
    return lines.view(rows, columns, count, -1)


@cache
def _axis(length: int) -> _Axis:
    """Toom-Cook's polynomial product, transposed, for the largest tile that divides the line."""
    tile = max(size for size in range(1, len(_POINTS)) if length % size == 0)
    points, tiles = tile + 2, length // tile

    def values(terms: int) -> np.ndarray[Any, Any]:
        return np.vstack([_POINTS[: points - 1, None] ** np.arange(terms), np.eye(terms)[-1]])

    spread, gather = np.zeros((points, tiles, length + 2)), np.zeros((length, points, tiles))
    for n in range(tiles):
        spread[:, n, n * tile : n * tile + points] = np.linalg.inv(values(points)).T
        gather[n * tile : (n + 1) * tile, :, n] = values(tile).T
    matrices = spread[..., 1:-1].reshape(-1, length), values(3), gather.reshape(length, -1)
    return _Axis(*(torch.tensor(matrix, dtype=torch.float32) for matrix in matrices))


def _along(matrix: Tensor, values: Tensor, blocks: int) -> Tensor:
    """The matrix times each of so many equal blocks of the values."""
    return matrix.expand(blocks, -1, -1).bmm(values.reshape(blocks, matrix.shape[1], -1))
