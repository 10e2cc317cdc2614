"""The contenders' networks, and what each is told of the attitude."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from deckpilot.geometry import CENTRE_CROP_ROW, paper_pitch
from deckpilot.studies.offline.plan import Head
from deckpilot.train.frontnet import PITCH_FEATURES, Architecture, Frontnet


class _WideBranch(Frontnet):
    """The paper's branch, with three inputs."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.pitch_branch[0] = nn.Linear(3, PITCH_FEATURES)

    def last_layer(self, features: Tensor, states: Sequence[Tensor]) -> Tensor:
        return super().last_layer(features, [torch.cat(list(states), dim=1)])


def network(head: Head, architecture: Architecture) -> Frontnet:
    return (_WideBranch if head is Head.ALL_INPUTS else Frontnet)(architecture)


def states(head: Head, attitudes: NDArray[np.floating]) -> NDArray[np.float32]:
    """The network's, from rows of the pitch, the roll and the crop's first row."""
    pitch, roll, row = attitudes.T
    with_crop = paper_pitch(pitch, row)
    columns = {
        Head.ALL_INPUTS: (with_crop, roll, with_crop - pitch),
        Head.GEOMETRY_ONLY: (with_crop, 0 * roll, 0 * row + CENTRE_CROP_ROW),
        Head.GEOMETRIC: (pitch, roll, row),
    }.get(head, (with_crop,))
    return np.stack(columns, axis=1, dtype=np.float32)
