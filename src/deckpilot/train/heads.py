"""The geometric head: from what the camera sees to the drone's level frame.

A sighting is five numbers: the head's offset to the left of and above the crop's centre, in focal
lengths; the logarithm of its depth in units of `TYPICAL_DEPTH`; and the sine and cosine of the
face's angle to the line of sight, which unlike phi looks the same anywhere in the image.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from deckpilot.geometry import CENTRE_CROP_ROW, FOCAL_PIXELS

SIGHTING = 5
TYPICAL_DEPTH = 2.0
# Most training images hold a person, and they are narrower than the camera's. Presence takes these
# log-odds out again, so that 0.5 means that the image speaks as much for somebody as against.
_TRAINING_ODDS = 1.4


def level_pose(sighting: Tensor, pitch: Tensor, roll: Tensor, crop_row: Tensor) -> Tensor:
    """(N, 4) poses; the states are (N, 1). This is the inverse of `geometry.project`."""
    left, up, log_depth, sine, cosine = (sighting[:, n : n + 1] for n in range(SIGHTING))
    up = up + (CENTRE_CROP_ROW - crop_row) * (1 / FOCAL_PIXELS)
    (sin_roll, cos_roll), (sin_pitch, cos_pitch) = ((a.sin(), a.cos()) for a in (roll, pitch))
    left, up = cos_roll * left - sin_roll * up, sin_roll * left + cos_roll * up
    ray = torch.cat([cos_pitch + sin_pitch * up, left, cos_pitch * up - sin_pitch], dim=1)
    ahead = ray[:, :1]
    phi = _angle(sine * ahead + cosine * left, cosine * ahead - sine * left)
    return torch.cat([ray * (log_depth.exp() * TYPICAL_DEPTH), phi], dim=1)


def _angle(sine: Tensor, cosine: Tensor) -> Tensor:
    """atan2, which ONNX lacks, by the half-angle formula from the nearer end of the x axis."""
    length, side = (sine * sine + cosine * cosine).sqrt(), cosine.sign()
    from_axis = 2 * (sine / (length + cosine.abs() + 1e-12)).atan()
    return side * from_axis + (1 - side) * sine.sign() * (torch.pi / 2)


class Votes(NamedTuple):
    scores: Tensor  # (N, cells): the log-odds that a cell holds the head, against nobody at all
    sightings: list[Tensor]  # each part as (N, cells)
    centres: Tensor  # (2, cells): each cell's place, in a sighting's terms


class Cells(nn.Module):
    """Each cell of a feature map gives a sighting, and a score for holding the head.

    A linear layer must learn every place in the image separately, and adds up what clutter gives
    elsewhere. Cells share their weights, and a softmax lets the best ones speak alone.
    """

    def __init__(self, channels: int, cell_pixels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, 1 + SIGHTING, 1)
        self.cell_size = cell_pixels / FOCAL_PIXELS

    def forward(self, features: Tensor) -> Votes:
        """Any width of image will do; a sighting's place then counts from that image's centre."""
        up, left = (
            self.cell_size * ((int(cells) - 1) / 2 - np.arange(int(cells)))
            for cells in features.shape[2:]
        )
        centres = features.new_tensor(np.reshape(np.meshgrid(left, up), (2, -1)))
        scores, *parts = self.conv(features).flatten(2).unbind(dim=1)
        places = [parts[n] * self.cell_size + centres[n] for n in range(2)]
        return Votes(scores, places + parts[2:], centres)

    def merge(self, votes: Votes) -> tuple[Tensor, Tensor]:
        """The sighting (N, SIGHTING) and presence (N, 1)."""
        best = votes.scores.amax(dim=1, keepdim=True)
        odds = (votes.scores - best).exp()
        weights = odds * odds  # sharper than the odds, so that faint clutter pulls less
        parts = [(weights * part).sum(dim=1, keepdim=True) for part in votes.sightings]
        sighting = torch.cat(parts, dim=1) / weights.sum(dim=1, keepdim=True)
        total, sure = odds.sum(dim=1, keepdim=True), (best - _TRAINING_ODDS).sigmoid()
        return sighting, total * sure / (total * sure + (1 - sure))
