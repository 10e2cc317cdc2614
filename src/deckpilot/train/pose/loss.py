"""What training minimises for each kind of Frontnet."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from deckpilot.train import heads, winograd
from deckpilot.train.frontnet import Frontnet, plain_layer
from deckpilot.train.pooled_conv import pooled_conv
from deckpilot.train.pose.augment import augment

_MIN_GAIN = 0.01
# Of the absolute and the squared errors in a sighting's parts and its rise.
_ABSOLUTE, _SQUARED = (3.0, 3.0, 4.0, 0.8, 0.8, 1.0), (0.0, 0.0, 3.0, 0.3, 0.3, 0.0)
_PLACING_WEIGHT = 0.25  # its gradient never shrinks, and would drown that of finding people
_OWN_CELLS = 1.2  # from a head, along each axis
_NEVER = -1e4


class Trunk(nn.Module):
    """A Frontnet's features from bytes: augmented while it trains, and by the fastest way.

    With `pool_first`, the first BatchNorm comes after the pooling, where it has a quarter of the
    work. Its gains are kept positive, so that the trained model is the same in either order.
    """

    def __init__(self, model: Frontnet, *, pool_first: bool, augments: bool = True) -> None:
        super().__init__()
        self.model, self.augments = model, augments
        self.pool_first = pool_first and bool((model.bn.weight > 0).all())

    def features(self, pixels: Tensor) -> Tensor:
        model = self.model
        with torch.autocast(pixels.device.type, enabled=False):
            x = (augment(pixels) if self.training and self.augments else pixels.float())[:, None]
        if model.binning > 1:
            x = functional.avg_pool2d(x, model.binning)
        if self.pool_first:
            model.bn.weight.data.clamp_(min=_MIN_GAIN)
            x = torch.relu_(model.bn(pooled_conv(x, model.conv.weight)))
        else:
            x = model.stem(x.contiguous(memory_format=torch.channels_last))
        return model.blocks(x, self._layer).float()

    def _layer(self, conv: nn.Conv2d, norm: nn.BatchNorm2d, x: Tensor) -> Tensor:
        is_plain_cpu = self.training and x.is_cpu and not torch.is_autocast_enabled("cpu")
        if is_plain_cpu and conv.stride == (1, 1):
            maps = winograd.convolve(x.permute(2, 3, 0, 1), conv.weight)
            normalised: Tensor = norm(maps.permute(0, 3, 1, 2))
            return normalised.permute(3, 1, 0, 2)
        return plain_layer(conv, norm, x.contiguous(memory_format=torch.channels_last))


class PoseLoss(Trunk):
    """The paper's L1 loss on the pose; for a geometric model, the same on its sighting."""

    def forward(
        self, pixels: Tensor, states: Tensor, pose: Tensor, sighting: Tensor, present: Tensor
    ) -> Tensor:
        model, features = self.model, self.features(pixels)
        with torch.autocast(pixels.device.type, enabled=False):
            raw = model.last_layer(features, [states])
            if model.architecture.geometric:
                errors = (raw[:, : heads.SIGHTING] - sighting).abs()
                loss = errors @ raw.new_tensor(_ABSOLUTE[: heads.SIGHTING]) * present
            else:
                loss = (raw[:, : pose.shape[1]] - pose).abs().mean(dim=1) * present
            if model.architecture.presence:
                finding = functional.binary_cross_entropy_with_logits(raw[:, -1], present)
                return loss.mean() + finding
            return loss.mean()


class CellLoss(Trunk):
    """The cells around each head share its score and give its sighting; all others say nobody.

    `mistakes` keeps each frame's latest loss in finding people, for mining the hard ones. An epoch
    writes the row that `writing` names and is drawn from the other, so that resuming is exact.
    """

    mistakes: Tensor

    def __init__(self, model: Frontnet, frames: int, *, pool_first: bool) -> None:
        super().__init__(model, pool_first=pool_first)
        self.register_buffer("mistakes", torch.zeros(2, frames))

    def forward(
        self,
        pixels: Tensor,
        sightings: Tensor,
        seen: Tensor,
        doubtful: Tensor,
        measured: Tensor,
        frames: Tensor,
        writing: Tensor,
    ) -> Tensor:
        features = self.features(pixels)
        with torch.autocast(pixels.device.type, enabled=False):
            finding, placing = self.losses(features, sightings, seen, doubtful, measured)
        if self.training:
            self.mistakes[writing, frames] = finding.detach()
        return (finding + placing).mean()

    def losses(
        self, features: Tensor, sightings: Tensor, seen: Tensor, doubtful: Tensor, measured: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each window's, in finding people and in placing them."""
        cells = self.model.cells
        votes = cells(features)
        if not cells.groups:  # it cannot tell a rise
            risen = seen & (sightings[..., heads.SIGHTING] > 0)
            seen, doubtful = seen & ~risen, doubtful | risen
        low, high = votes.centres.aminmax(dim=1)
        places = sightings[..., :2].clamp(low, high)[..., None]
        offsets = (places - votes.centres).abs() / cells.cell_size  # window, person, axis, cell
        around = (offsets.amax(dim=2) < _OWN_CELLS) & (seen | doubtful)[..., None]
        nearness = (1 - offsets).clamp(min=0).prod(dim=2) * seen[..., None]
        # A cell is the nearest person's who needs it, or else the nearest's whom it is around.
        claims = (nearness > 0.15) * 2 + (nearness > 0) + around * 1
        owner = functional.one_hot(claims.argmax(dim=1), seen.shape[1]).mT
        own = around & (owner > 0)
        shares = nearness * own
        found = shares.sum(dim=2) > 0.15
        shares = shares / shares.sum(dim=2, keepdim=True).clamp(min=1e-6) * found[..., None]

        scores = votes.scores[:, None].masked_fill(~own, _NEVER)
        log_chances = functional.pad(scores, (0, 1)).log_softmax(dim=2)[..., :-1]
        elsewhere = votes.scores.masked_fill(around.any(dim=1), _NEVER)
        false_alarm = functional.pad(elsewhere, (0, 1)).logsumexp(dim=1)
        surprise = shares.xlogy(shares) - shares * log_chances
        finding = surprise.sum(dim=(1, 2)) + false_alarm

        parts = torch.stack(votes.sightings, dim=2)
        count = parts.shape[2]
        errors = parts - owner.mT.float() @ sightings[..., :count]
        errors = errors * (measured[:, None, None] | (torch.arange(count, device=seen.device) < 2))
        cost = errors.abs() @ errors.new_tensor(_ABSOLUTE[:count])
        cost = cost + errors.square() @ errors.new_tensor(_SQUARED[:count])
        # Whichever cell speaks up must also be right.
        voices = (shares + scores.detach().softmax(dim=2) * found[..., None]).sum(dim=1)
        return finding, _PLACING_WEIGHT * (cost * voices).sum(dim=1)
