"""The geometric head: from what the camera sees to the drone's level frame.

A sighting is five numbers: the head's offset to the left of and above the crop's centre, in focal
lengths; the logarithm of its depth in units of `TYPICAL_DEPTH`; and the sine and cosine of the
face's angle to the line of sight, which unlike phi looks the same anywhere in the image.
A sixth, the rise, is for a head above the crop: the others then give a point of the body, and the
head is so many metres straight above it.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from deckpilot.geometry import CENTRE_CROP_ROW, FOCAL_PIXELS

SIGHTING = 5
TYPICAL_DEPTH = 2.0
USUAL_THRESHOLD, THRESHOLDS = 1.4, (0.0, 4.0)  # log-odds
_SHORTFALL_COST = 2.0  # in log range, for each unit that a cell's score lacks
_SHARED_ODDS = 1.0  # a head's log-odds exceed those of its best cell by about this much
_SAME_PLACE, _SAME_DEPTH = 0.1, 0.25  # how far the cells of one person disagree
_TIE = 1e-5  # in log range; cells take their order where they are this alike


def level_pose(sighting: Tensor, pitch: Tensor, roll: Tensor, crop_row: Tensor) -> Tensor:
    """(N, 4) poses; the states are (N, 1). This is the inverse of `geometry.project`."""
    left, up, log_depth, sine, cosine = (sighting[:, n : n + 1] for n in range(SIGHTING))
    up = up + (CENTRE_CROP_ROW - crop_row) * (1 / FOCAL_PIXELS)
    (sin_roll, cos_roll), (sin_pitch, cos_pitch) = ((a.sin(), a.cos()) for a in (roll, pitch))
    left, up = cos_roll * left - sin_roll * up, sin_roll * left + cos_roll * up
    ray = torch.cat([cos_pitch + sin_pitch * up, left, cos_pitch * up - sin_pitch], dim=1)
    ahead = ray[:, :1]
    phi = _angle(sine * ahead + cosine * left, cosine * ahead - sine * left)
    place = ray * (log_depth.exp() * TYPICAL_DEPTH)
    if int(sighting.shape[1]) == SIGHTING:
        return torch.cat([place, phi], dim=1)
    return torch.cat([place[:, :2], place[:, 2:] + sighting[:, SIGHTING:].relu(), phi], dim=1)


def _angle(sine: Tensor, cosine: Tensor) -> Tensor:
    """atan2, which ONNX lacks, by the half-angle formula from the nearer end of the x axis."""
    length, side = (sine * sine + cosine * cosine).sqrt(), cosine.sign()
    from_axis = 2 * (sine / (length + cosine.abs() + 1e-12)).atan()
    return side * from_axis + (1 - side) * sine.sign() * (torch.pi / 2)


class Votes(NamedTuple):
    scores: Tensor  # (N, cells): the log-odds that a cell holds a head, against nobody there
    sightings: list[Tensor]  # each part as (N, cells)
    centres: Tensor  # (2, cells): each cell's place, in a sighting's terms


class Cells(nn.Module):
    """Each cell of a feature map gives a sighting, and a score for holding a head.

    A linear layer must learn every place in the image separately, and adds up what clutter gives
    elsewhere. Cells share their weights, and the best ones speak alone. With `groups`, those are
    the nearest person's; sightings have a rise; and training chooses the `threshold`.
    """

    threshold: Tensor  # the log-odds at which presence is 0.5

    def __init__(self, channels: int, cell_pixels: int, groups: bool) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, 1 + SIGHTING + groups, 1)
        self.cell_size, self.groups = cell_pixels / FOCAL_PIXELS, groups
        self.register_buffer("threshold", torch.tensor(USUAL_THRESHOLD), persistent=groups)

    def forward(self, features: Tensor) -> Votes:
        """Any size of image will do; a sighting's place then counts from that image's centre."""
        up, left = (
            self.cell_size * ((int(cells) - 1) / 2 - np.arange(int(cells)))
            for cells in features.shape[2:]
        )
        centres = features.new_tensor(np.reshape(np.meshgrid(left, up), (2, -1)))
        scores, *parts = self.conv(features).flatten(2).unbind(dim=1)
        places = [parts[n] * self.cell_size + centres[n] for n in range(2)]
        return Votes(scores, places + parts[2:], centres)

    def merge(self, votes: Votes) -> tuple[Tensor, Tensor]:
        """The sighting (N, parts) and presence (N, 1)."""
        best = votes.scores.amax(dim=1, keepdim=True)
        odds = (votes.scores - best).exp()
        total, sure = odds.sum(dim=1, keepdim=True), (best - self.threshold).sigmoid()
        presence = total * sure / (total * sure + (1 - sure))
        if self.groups:
            # Where no cell is sure, the mean of all guesses is the least wrong.
            weights = odds * (self._with_the_nearest(votes, best) + (0.5 - presence).relu())
        else:
            weights = odds * odds  # sharper than the odds, so that faint clutter pulls less
        return _means(votes.sightings, weights), presence

    def _with_the_nearest(self, votes: Votes, best: Tensor) -> Tensor:
        """From 1 to 0: how well each cell agrees with the nearest one that scores high enough."""
        left, _, log_depth, *_ = votes.sightings
        # Beside somebody who is clearly seen, a nearer one needs no more than they would alone.
        margin = (best - self.threshold).relu()
        enough = best - 2 * margin + (margin - _SHARED_ODDS).relu()
        order = log_depth.new_tensor(2 * _TIE * np.arange(int(votes.centres.shape[1])))
        log_range = log_depth + ((1 + votes.centres[0].square()).log() / 2 + order)
        rank = -log_range - _SHORTFALL_COST * (enough - votes.scores).relu()
        nearest = (rank - (rank.amax(dim=1, keepdim=True) - _TIE)).relu()
        middle = _means([left, log_depth], nearest)
        aside, beyond = left - middle[:, :1], log_depth - middle[:, 1:]
        agreement = 1 - aside * aside * _SAME_PLACE**-2 - beyond * beyond * _SAME_DEPTH**-2
        return agreement.relu() + nearest  # never all 0, should two people still tie


def _means(parts: list[Tensor], weights: Tensor) -> Tensor:
    sums = [(weights * part).sum(dim=1, keepdim=True) for part in parts]
    return torch.cat(sums, dim=1) / weights.sum(dim=1, keepdim=True)
