"""Splitting images so that no place is on both sides. Most places were photographed many times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from deckpilot.errors import DeckpilotError
from deckpilot.geopose.catalogue import CatalogueEntry
from deckpilot.geopose.pose import Heights, Pose
from deckpilot.geopose.rectify import footprint_heights

_SKETCH_SIDE = 32
_RAISED = 2.0  # metres
_SAME_PLACE = 0.55  # correlation between sketches
_VALIDATION_SHARE, _TEST_SHARE = 0.08, 0.18


class Split(NamedTuple):
    training: list[int]
    validation: list[int]  # chooses the best epoch
    test: list[int]


def sketch(heights: Heights, pose: Pose | None, share: float) -> NDArray[np.float32]:
    """Where things stand in the central `share` of each side, as a vector of length 1."""
    raised = footprint_heights(heights, pose or Pose(0.0, 0.0)) > _RAISED
    image = Image.fromarray(raised.astype(np.float32))
    near, far = (1 - share) / 2, (1 + share) / 2
    box = near * image.width, near * image.height, far * image.width, far * image.height
    cover = np.array(image.resize((_SKETCH_SIDE,) * 2, Image.Resampling.BOX, box)).ravel()
    cover -= cover.mean()
    return np.asarray(cover / max(float(np.linalg.norm(cover)), 1e-6), np.float32)


def look_alikes(sketches: NDArray[np.float32]) -> list[int]:
    """For each sketch, the first one that a chain of similar sketches links it to."""
    groups = np.arange(len(sketches))
    for index, one in enumerate(sketches):
        linked = np.append(groups[sketches @ one > _SAME_PLACE], groups[index])
        groups[np.isin(groups, linked)] = linked.min()
    return list(map(int, groups))


def split_by_place(
    views: Sequence[CatalogueEntry], places: Sequence[str], held_out_city: str | None = None
) -> Split:
    """Each city gives its share of places to each part; a held-out city is the whole test set."""
    cities = sorted({view.city for view in views})
    if held_out_city and held_out_city not in cities:
        raise DeckpilotError(f"no image is of {held_out_city!r}; choose from {', '.join(cities)}")
    random, part_of = np.random.default_rng(0), {}
    for city in cities:
        own = sorted({p for view, p in zip(views, places, strict=True) if view.city == city})
        tested, validated = (
            max(round(share * len(own)), len(own) >= 3)
            for share in (_TEST_SHARE, _VALIDATION_SHARE)
        )
        if held_out_city:
            tested = len(own) if city == held_out_city else 0
        for rank, index in enumerate(random.permutation(len(own))):
            part_of[city, own[index]] = 2 if rank < tested else int(rank < tested + validated)
    split = Split([], [], [])
    for index, (view, place) in enumerate(zip(views, places, strict=True)):
        split[part_of[view.city, place]].append(index)
    if not all(split):
        raise DeckpilotError(
            f"{views[0].image.parent} shows too few places to keep some aside; "
            "give at least 3 in one city that is trained on"
        )
    return split
