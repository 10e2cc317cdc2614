"""Training the networks in turn, on one split. The same call resumes at any point."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from deckpilot.errors import DeckpilotError
from deckpilot.files import file_digest
from deckpilot.geopose.catalogue import CatalogueEntry, read_catalogue
from deckpilot.geopose.checkpoint import load_network, save_network
from deckpilot.geopose.networks import Autoencoder, GeoposeNet, HeightNetwork, Inputs, PoseNetwork
from deckpilot.geopose.places import split_by_place
from deckpilot.geopose.predict import HEIGHTS_FOLDER, pose_folder
from deckpilot.geopose.recipes import GeoposeRecipe, TrainingPhase
from deckpilot.geopose.run_folder import CACHE_FOLDER, record_settings, training_in
from deckpilot.geopose.store import Layer, Store, pixel_digests
from deckpilot.geopose.tasks import Crops, CropTask, Loss
from deckpilot.geopose.tiling import predict_heights, predict_pose
from deckpilot.geopose.units import Unit
from deckpilot.report.progress import tracked
from deckpilot.train import runs
from deckpilot.train.loop import fit
from deckpilot.train.machines import Worker, joined

_STRETCH_IMAGES, _MAX_STRETCH = 200, 2.0
_Network = TypeVar("_Network", bound=GeoposeNet)


def train(
    data: Path,
    folder: Path,
    recipe: GeoposeRecipe,
    unit: Unit | None = None,
    device: str | None = None,
    bits: int | None = None,
) -> bool:
    """Train the U-Net, then the pose network on its heights. `predict` takes `folder`.

    Returns False if the run had finished already.
    """
    with joined(device) as worker, training_in(folder):
        trainer = Trainer(data, folder, recipe, unit, worker, bits)
        trainer.heights()
        trainer.pose("both")
    return trainer.has_trained


def stretch_line(guessed: Sequence[float], true: Sequence[float]) -> tuple[float, float]:
    """The least-squares gain and offset. The gain is bounded, since guesses may hardly vary."""
    covariance = np.cov(guessed, true, bias=True)
    gain = float(np.clip(covariance[0, 1] / max(covariance[0, 0], 1e-12), 1, _MAX_STRETCH))
    return gain, float(np.mean(true) - gain * np.mean(guessed))


class Trainer:
    """Each method trains its network unless that is done, and returns the best epoch's."""

    def __init__(
        self,
        data: Path,
        folder: Path,
        recipe: GeoposeRecipe,
        unit: Unit | None,
        worker: Worker,
        bits: int | None = None,
    ) -> None:
        if worker.workers > 1:
            raise DeckpilotError("geopose trains in one process; start it without torchrun")
        self.folder, self.recipe, self.worker = folder, recipe, worker
        self.has_trained = False
        views = read_catalogue(data, unit, bits)
        crop = max(stage.crop for stage in (recipe.autoencoder, recipe.heights, recipe.pose))
        for view in views:
            if min(view.shape) < crop * recipe.reduction:
                raise DeckpilotError(
                    f"{view.image} has a side under {crop * recipe.reduction} pixels; "
                    "lower --crop or --reduction"
                )
        if recipe.held_out_city:  # a misspelt one is refused before hours of decoding
            split_by_place(views, [view.name for view in views], recipe.held_out_city)
        digests = pixel_digests(views)
        # Stored runs hold a digest of this text, in which an entry is called View.
        labels = repr([replace(view, image=Path()) for view in views])
        content = {
            "data": labels.replace(f"{CatalogueEntry.__name__}(", "View("),
            "pixels": repr(digests),
        }
        sums = {key: hashlib.sha256(v.encode()).hexdigest()[:16] for key, v in content.items()}
        record_settings(folder, asdict(recipe) | sums)
        cache = folder / CACHE_FOLDER
        self.store = Store(views, cache, recipe.reduction, recipe.clean_outliers, digests)
        self.places = self.store.places()
        self.split = split_by_place(views, self.places, recipe.held_out_city)
        self._labelled = [index for index, pose in enumerate(self.store.poses) if pose]
        self._parts(self._labelled, "the pose network")  # before the U-Net has trained in vain

    def autoencoder(self) -> Autoencoder:
        everything = range(len(self.places))
        return self._fit(Autoencoder, "autoencoder", self.recipe.autoencoder, everything)

    def heights(self) -> HeightNetwork:
        """Also stores each image's predicted heights, which are all that the pose network sees."""
        store, usable = self.store, list(range(len(self.places)))
        if self.recipe.as_published:
            usable = [i for i in usable if np.isfinite(store.get(i, "measured")).all()]
        if not (self.folder / HEIGHTS_FOLDER / runs.STATE_FILE).exists():
            store.forget("predicted")
        network = self._fit(HeightNetwork, HEIGHTS_FOLDER, self.recipe.heights, usable)
        for index in tracked(range(len(self.places)), "predicting heights"):
            if not store.has(index, "predicted"):
                heights = predict_heights(network, store.get(index, "rgb"))
                store.put(index, "predicted", heights.astype(np.float16))
        return network

    def pose(self, inputs: Inputs) -> PoseNetwork:
        name = pose_folder(inputs)
        network = self._fit(PoseNetwork, name, self.recipe.pose, self._labelled, inputs)
        if not self.recipe.as_published:
            self._stretch(network)
            save_network(network, self.folder / name / runs.MODEL_FILE)
        return network

    def _stretch(self, network: PoseNetwork) -> None:
        """A tile shows little, so it guesses near the usual scale, and so does the tiles' mean.

        A line through whole training images undoes that.
        """
        store = self.store
        known = [(index, pose) for index in self.split.training if (pose := store.poses[index])]
        known = known[:: math.ceil(len(known) / _STRETCH_IMAGES)]
        network.stretch.copy_(torch.tensor([1.0, 0.0]))
        images = ((store.get(index, "rgb"), store.get(index, "predicted")) for index, _ in known)
        guessed = [predict_pose(network, *image).scale for image in images]
        network.stretch.copy_(torch.tensor(stretch_line(guessed, [p.scale for _, p in known])))

    def _parts(self, usable: Sequence[int], network: str) -> list[list[int]]:
        """The usable images for training, and those for validation."""
        parts = [sorted(set(part) & set(usable)) for part in self.split[:2]]
        if not all(parts):
            raise DeckpilotError(
                f"{self.store.views[0].image.parent} has too few images with whole labels "
                f"to train {network}; add some"
            )
        return parts

    def _fit(
        self,
        kind: type[_Network],
        name: str,
        stage: TrainingPhase,
        usable: Sequence[int],
        inputs: Inputs = "both",
    ) -> _Network:
        recipe, folder = self.recipe, self.folder / name
        parts = self._parts(usable, name)
        layer: Layer = "predicted" if kind is PoseNetwork else "measured"
        crops = (Crops(self.store, part, stage, layer, not recipe.as_published) for part in parts)
        torch.manual_seed(stage.schedule.seed)
        objective = Loss(kind(recipe.design(stage, inputs)), recipe.as_published)
        before = file_digest(folder / runs.METRICS_FILE)
        fit(CropTask(objective, *crops), stage.schedule, folder, self.worker)
        self.has_trained |= file_digest(folder / runs.METRICS_FILE) != before
        return load_network(kind, folder / runs.MODEL_FILE, self.worker.device)
