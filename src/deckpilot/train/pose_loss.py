"""What training minimises for each kind of Frontnet."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from deckpilot.train import heads
from deckpilot.train.frontnet import Frontnet
from deckpilot.train.pooled_conv import pooled_conv

_PART_WEIGHTS = (3.0, 3.0, 4.0, 0.8, 0.8)  # of a sighting's errors
_MIN_GAIN = 0.01


class PoseLoss(nn.Module):
    """The paper's L1 loss on the pose; for a geometric model, the same on its sighting.

    With `pool_first`, the first BatchNorm comes after the pooling, where it has a quarter of the
    work. Its gains are kept positive, so that the trained model is the same in either order.
    """

    part_weights: Tensor

    def __init__(self, model: Frontnet, *, pool_first: bool) -> None:
        super().__init__()
        self.model = model
        self.pool_first = pool_first and bool((model.bn.weight > 0).all())
        self.register_buffer("part_weights", torch.tensor(_PART_WEIGHTS), persistent=False)

    def forward(
        self, images: Tensor, states: Tensor, pose: Tensor, sighting: Tensor, present: Tensor
    ) -> Tensor:
        model = self.model
        features = model.layer3(model.layer2(model.layer1(self._stem(images)))).float()
        with torch.autocast(images.device.type, enabled=False):
            if model.architecture.cells:
                votes = model.cells(features)
                loss = self._sighting_error(model.cells.merge(votes)[0], sighting) * present
                return (loss + self._cell_loss(votes, sighting, present)).mean()
            raw = model.last_layer(features, [states[:, :1]])
            if model.architecture.geometric:
                loss = self._sighting_error(raw[:, : heads.SIGHTING], sighting) * present
            else:
                loss = (raw[:, : pose.shape[1]] - pose).abs().mean(dim=1) * present
            if model.architecture.presence:
                return loss.mean() + functional.binary_cross_entropy_with_logits(
                    raw[:, -1], present
                )
            return loss.mean()

    def _stem(self, images: Tensor) -> Tensor:
        model = self.model
        if not self.pool_first:
            return model.stem(images.contiguous(memory_format=torch.channels_last))
        model.bn.weight.data.clamp_(min=_MIN_GAIN)
        return torch.relu_(model.bn(pooled_conv(images, model.conv.weight)))

    def _sighting_error(self, predicted: Tensor, sighting: Tensor) -> Tensor:
        return (predicted - sighting).abs() @ self.part_weights

    def _cell_loss(self, votes: heads.Votes, sighting: Tensor, present: Tensor) -> Tensor:
        """The cells around the head share the score, and each must give the whole sighting."""
        low, high = votes.centres.aminmax(dim=1)
        offsets = sighting[:, :2].clamp(low, high)[:, :, None] - votes.centres
        nearness = (1 - offsets.abs() / self.model.cells.cell_size).clamp(min=0)
        shares = nearness.prod(dim=1) * present[:, None]
        wanted = torch.cat([shares, 1 - present[:, None]], dim=1)
        scores = functional.pad(votes.scores, (0, 1))
        finding = functional.cross_entropy(scores, wanted, reduction="none")
        errors = self._sighting_error(torch.stack(votes.sightings, dim=2), sighting[:, None])
        return finding + (errors * shares).sum(dim=1)
