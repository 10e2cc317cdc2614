"""Measuring a study's trained networks, always against the labels as they were distributed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deckpilot.geometry import Doubles
from deckpilot.geopose import cleaning, tiling
from deckpilot.geopose.catalogue import CatalogueEntry
from deckpilot.geopose.measures import Errors, HeightErrors, pose_errors, r2_intervals
from deckpilot.geopose.networks import HeightNetwork, Inputs, PoseNetwork
from deckpilot.geopose.pose import Pose, oriented
from deckpilot.geopose.score import Score, Tally
from deckpilot.geopose.training import Trainer
from deckpilot.report.progress import tracked


class Part(NamedTuple):
    """The whole ensemble on some images."""

    images: int
    places: int
    heights: Errors  # metres
    scale: Errors  # pixels per metre
    angle: Errors  # radians
    flow_error: float  # mean, in pixels
    challenge: Score


class PoseMethod(NamedTuple):
    """One way of finding the test images' poses."""

    scale: Errors
    angle: Errors
    r2_intervals: list[list[float]]


@dataclass(frozen=True)
class Findings:
    training: Part
    test: Part
    trials: dict[str, PoseMethod]
    true: Doubles  # the test images' scales and angles
    predicted: Doubles


def measure(
    trainer: Trainer, heights: HeightNetwork, networks: Mapping[Inputs, PoseNetwork]
) -> Findings:
    store, reduction = trainer.store, trainer.recipe.reduction
    training, _, test = ([i for i in part if store.poses[i]] for part in trainer.split)

    def poses(inputs: Inputs, images: list[int]) -> list[Pose]:
        planes = ((store.get(i, "rgb"), store.get(i, "predicted")) for i in tracked(images, "pose"))
        return [tiling.predict_pose(networks[inputs], *p).resized(reduction) for p in planes]

    def turned(index: int) -> Pose:
        rgb = oriented(store.get(index, "rgb"), 1)
        pose = tiling.predict_pose(networks["both"], rgb, tiling.predict_heights(heights, rgb))
        return pose.oriented(3).resized(reduction)

    answers: dict[str, list[Pose]] = {inputs: poses(inputs, test) for inputs in networks}
    answers["turned"] = [turned(index) for index in tracked(test, "turning")]
    known = [store.views[index] for index in training]
    answers["metadata"] = [_guess(store.views[index], known) for index in test]
    true = np.array([store.views[index].pose for index in test])
    places, trials = [trainer.places[index] for index in test], {}
    for name, answer in answers.items():
        rows = np.array(answer)
        trials[name] = PoseMethod(*pose_errors(rows, true), r2_intervals(rows, true, places))
    return Findings(
        _part(trainer, training, poses("both", training)),
        _part(trainer, test, answers["both"]),
        trials,
        true,
        np.array(answers["both"]),
    )


def _part(trainer: Trainer, images: list[int], poses: list[Pose]) -> Part:
    store, tally, errors = trainer.store, Tally(), HeightErrors()
    flow_error, pixels = 0.0, 0
    for index, pose in zip(tracked(images, "scoring"), poses, strict=True):
        view, small = store.views[index], store.get(index, "predicted").astype(np.float32)
        assert view.pose
        true = view.heights()
        heights = cleaning.enlarged_heights(small, trainer.recipe.reduction, view.shape)
        errors.add(heights, true)
        tally.add(view.city, heights, pose, true, view.pose)
        miss = (heights * a - true * b for a, b in zip(pose.flow, view.pose.flow, strict=True))
        flow_error += float(np.nansum(np.hypot(*miss)))
        pixels += int(np.isfinite(true).sum())
    scale, angle = pose_errors(np.array(poses), np.array([store.views[i].pose for i in images]))
    places = len({trainer.places[index] for index in images})
    mean_flow_error = flow_error / max(pixels, 1)
    return Part(len(images), places, errors.result(), scale, angle, mean_flow_error, tally.result())


def _guess(view: CatalogueEntry, known: Sequence[CatalogueEntry]) -> Pose:
    """Without looking: the pose of the training image with the same city and nearest pixel size.

    Images cut from one satellite shot share both, so this shows how much the split gives away.
    """

    def unlikeness(other: CatalogueEntry) -> tuple[bool, float]:
        return other.city != view.city, abs((other.pixel_size or 0) - (view.pixel_size or 0))

    pose = min(known, key=unlikeness).pose
    assert pose
    return pose
