"""How the networks are sized and trained."""

from dataclasses import dataclass, replace
from typing import Self

from deckpilot.errors import DeckpilotError
from deckpilot.geopose.networks import CROP_STEP, MIN_CROP, Design, Inputs
from deckpilot.train.optimisers import Schedule


@dataclass(frozen=True)
class TrainingPhase:
    crop: int
    crops_per_image: int  # in an epoch
    schedule: Schedule


@dataclass(frozen=True)
class GeoposeRecipe:
    width: float
    autoencoder: TrainingPhase
    heights: TrainingPhase
    pose: TrainingPhase
    reduction: int = 1
    clean_outliers: bool = False
    # The raw angle, absolute errors, no augmentation, and no U-Net training on images with holes.
    as_published: bool = False
    held_out_city: str | None = None
    light: bool = False

    def design(self, stage: TrainingPhase, inputs: Inputs = "both") -> Design:
        circular = not self.as_published
        return Design(self.width, stage.crop, self.reduction, inputs, circular, self.light)

    def with_stages(self, *, crop: int | None = None, **schedule: int | None) -> Self:
        """The same crop, epochs, batch size or seed for all three networks, where one is given."""
        if crop is not None and (crop % CROP_STEP or crop < MIN_CROP):
            raise DeckpilotError(f"the crop is {crop}; give a multiple of 16, from {MIN_CROP} up")
        given = {name: value for name, value in schedule.items() if value is not None}
        autoencoder, heights, pose = (
            TrainingPhase(crop or s.crop, s.crops_per_image, replace(s.schedule, **given))  # type: ignore[arg-type]
            for s in (self.autoencoder, self.heights, self.pose)
        )
        return replace(self, autoencoder=autoencoder, heights=heights, pose=pose)


def _quick(epochs: int, batch_size: int, rate: float) -> Schedule:
    return Schedule(epochs, batch_size, rate, 0.05, "muon", annealed=True, mixed_precision=True)


PRESETS = {
    "fast": GeoposeRecipe(
        0.25,
        autoencoder=TrainingPhase(64, 8, _quick(2, 16, 2e-3)),
        heights=TrainingPhase(128, 8, _quick(14, 8, 5e-3)),
        pose=TrainingPhase(64, 24, _quick(14, 32, 5e-3)),
        light=True,
    ),
    "full": GeoposeRecipe(
        1.0,
        autoencoder=TrainingPhase(256, 4, _quick(10, 32, 5e-4)),
        heights=TrainingPhase(512, 4, _quick(30, 16, 1e-3)),
        pose=TrainingPhase(256, 8, _quick(20, 64, 1e-3)),
    ),
    "paper": GeoposeRecipe(
        1.0,
        autoencoder=TrainingPhase(256, 1, Schedule(1000, 32, 1e-3)),
        heights=TrainingPhase(256, 1, Schedule(700, 32, 1e-3)),
        pose=TrainingPhase(256, 1, Schedule(600, 32, 1e-3)),
        reduction=8,
        clean_outliers=True,
        as_published=True,
    ),
}
