"""Running the networks over an image of any size, a few tiles at a time.

Tiles are as large as the crops that a network was trained on, so it meets borders as it did then.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from deckpilot.geopose.networks import GeoposeNet, HeightNetwork, PoseNetwork
from deckpilot.geopose.pose import Heights, Pixels, Pose
from deckpilot.train.machines import Worker

_BATCH_PIXELS = 512 * 512
_Corner = tuple[int, int]


def predict_heights(network: HeightNetwork, rgb: Pixels) -> Heights:
    """Tiles overlap, and each fades to nothing at its border."""
    side = network.design.crop
    tops, lefts = (_starts(length, side, side // 6) for length in rgb.shape[:2])
    row_weights, column_weights = _fades(tops, side), _fades(lefts, side)
    heights = np.zeros((tops[-1] + side, lefts[-1] + side), np.float32)
    for (top, left), output in _outputs(network, [rgb], list(product(tops, lefts))):
        weights = np.outer(row_weights[top], column_weights[left])
        heights[top : top + side, left : left + side] += weights * output[0]
    return heights[: rgb.shape[0], : rgb.shape[1]]


def predict_pose(network: PoseNetwork, rgb: Pixels, heights: Heights) -> Pose:
    """The tiles vote. One that shows nothing upright has a short vector, and counts for little."""
    tops, lefts = (_starts(length, network.design.crop, 0) for length in heights.shape)
    corners = list(product(tops, lefts))
    votes = [output for _, output in _outputs(network, [rgb, heights[..., None]], corners)]
    if network.design.circular:
        scales, sines, cosines = np.array(votes, np.float64).T
    else:
        scales, angles = np.array(votes, np.float64).T
        sines, cosines = np.sin(angles), np.cos(angles)
    scale = float(np.average(scales, weights=sines**2 + cosines**2 + 1e-9))
    return Pose(max(scale, 0.0), math.atan2(sines.sum(), cosines.sum()) % math.tau)


def _starts(length: int, side: int, overlap: int) -> list[int]:
    spare = max(length - side, 0)
    return [round(x) for x in np.linspace(0, spare, math.ceil(spare / (side - overlap)) + 1)]


def _fades(starts: list[int], side: int) -> dict[int, NDArray[np.float32]]:
    """Weights along one axis that sum to 1 everywhere."""
    window = (np.sin(np.pi * (np.arange(side) + 0.5) / side) ** 2).astype(np.float32)
    total = np.zeros(starts[-1] + side, np.float32)
    for start in starts:
        total[start : start + side] += window
    return {start: window / total[start : start + side] for start in starts}


def _outputs(
    network: GeoposeNet, layers: list[NDArray[Any]], corners: list[_Corner]
) -> Iterator[tuple[_Corner, NDArray[np.float32]]]:
    side, device = network.design.crop, next(network.parameters()).device
    count = max(_BATCH_PIXELS // side**2, 1)
    for first in range(0, len(corners), count):
        some = corners[first : first + count]
        tiles = np.array(
            [np.dstack([layer[y : y + side, x : x + side] for layer in layers]) for y, x in some],
            np.float32,
        )
        # Mirroring would show buildings that lean the other way.
        padding = [(0, 0), *((0, side - length) for length in tiles.shape[1:3]), (0, 0)]
        batch = torch.from_numpy(np.pad(tiles, padding, "edge")).permute(0, 3, 1, 2).to(device)
        bfloat16 = torch.autocast(device.type, torch.bfloat16, Worker(device).has_bfloat16)
        with torch.no_grad(), bfloat16:
            outputs = network(batch).cpu().numpy()
        yield from zip(some, outputs, strict=True)
