"""The geometric head: from what the camera sees to the drone's level frame.

A sighting is five numbers: the head's offset to the left of and above the crop's centre, in focal
lengths; the logarithm of its depth in units of `TYPICAL_DEPTH`; and the sine and cosine of phi.
"""

import torch
from torch import Tensor, nn

from deckpilot.geometry import CENTRE_CROP_ROW, FOCAL_PIXELS, INPUT_SIZE

SIGHTING = 5
TYPICAL_DEPTH = 2.0


def level_pose(sighting: Tensor, pitch: Tensor, roll: Tensor, crop_row: Tensor) -> Tensor:
    """(N, 4) poses; the states are (N, 1). This is the inverse of `geometry.project`."""
    left, up, log_depth, sine, cosine = (sighting[:, n : n + 1] for n in range(SIGHTING))
    up = up + (CENTRE_CROP_ROW - crop_row) * (1 / FOCAL_PIXELS)
    (sin_roll, cos_roll), (sin_pitch, cos_pitch) = ((a.sin(), a.cos()) for a in (roll, pitch))
    left, up = cos_roll * left - sin_roll * up, sin_roll * left + cos_roll * up
    ray = torch.cat([cos_pitch + sin_pitch * up, left, cos_pitch * up - sin_pitch], dim=1)
    return torch.cat([ray * (log_depth.exp() * TYPICAL_DEPTH), _angle(sine, cosine)], dim=1)


def _angle(sine: Tensor, cosine: Tensor) -> Tensor:
    """atan2, which ONNX lacks, by the half-angle formula from the nearer end of the x axis."""
    length, side = (sine * sine + cosine * cosine).sqrt(), cosine.sign()
    from_axis = 2 * (sine / (length + cosine.abs() + 1e-12)).atan()
    return side * from_axis + (1 - side) * sine.sign() * (torch.pi / 2)


class Cells(nn.Module):
    """Each cell of a feature map gives a sighting, and a score for holding the head.

    A linear layer must learn every place in the image separately, and adds up what clutter gives
    elsewhere. Cells share their weights, and a softmax lets the best one speak alone.
    """

    centres: Tensor

    def __init__(self, channels: int, grid: tuple[int, int], cell_pixels: float) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, 1 + SIGHTING, 1)
        self.cell_pixels = cell_pixels
        self.cell_size = cell_pixels / FOCAL_PIXELS
        up, left = (
            (side / 2 - (torch.arange(cells) + 0.5) * cell_pixels) / FOCAL_PIXELS
            for side, cells in zip(INPUT_SIZE, grid, strict=True)
        )
        centres = torch.stack(torch.meshgrid(left, up, indexing="xy")).flatten(1)
        self.register_buffer("centres", centres, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        """(N, 1 + SIGHTING, cells): the scores, then sightings whose place is within the cell."""
        votes: Tensor = self.conv(features)
        return votes.flatten(2)

    def sightings(self, votes: Tensor) -> list[Tensor]:
        """Each part of the sighting as (N, cells)."""
        places = [votes[:, 1 + n] * self.cell_size + self.centres[n] for n in range(2)]
        return places + [votes[:, 1 + n] for n in range(2, SIGHTING)]

    def scores(self, votes: Tensor) -> Tensor:
        """(N, cells + 1): the last, fixed at 0, stands for nobody."""
        return torch.cat([votes[:, 0], votes[:, 0, :1] * 0], dim=1)

    def merge(self, votes: Tensor) -> tuple[Tensor, Tensor]:
        """The sighting (N, SIGHTING) and presence (N, 1)."""
        shares = votes[:, 0].softmax(dim=1)
        parts = [(shares * part).sum(dim=1, keepdim=True) for part in self.sightings(votes)]
        return torch.cat(parts, dim=1), 1 - self.scores(votes).softmax(dim=1)[:, -1:]
