"""A data set decoded once onto disk, from where crops are read without loading any image whole."""

import hashlib
import io
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.files import file_digest, replacing_file
from deckpilot.geopose import cleaning, formats, places, rasters
from deckpilot.geopose.catalogue import CatalogueEntry
from deckpilot.geopose.pose import Pose
from deckpilot.report.progress import tracked

Layer = Literal["rgb", "measured", "predicted", "sketch"]
_FILE_NAME = re.compile(r"(\d+-[0-9a-f]+)\.[a-z]+\.npy")


def pixel_digests(views: Sequence[CatalogueEntry]) -> list[str]:
    """Of each view's image and heights."""
    return [
        f"{file_digest(view.image)} {view.bits} {file_digest(formats.sibling(view.image, 'AGL'))}"
        for view in tracked(views, "reading")
    ]


class Store:
    """Images, heights and poses here are shrunk by `reduction`."""

    def __init__(
        self,
        views: Sequence[CatalogueEntry],
        folder: Path,
        reduction: int,
        clean: bool,
        digests: Sequence[str] = (),
    ) -> None:
        self.views, self.folder = views, folder
        self.poses: list[Pose | None] = [v.pose and v.pose.resized(1 / reduction) for v in views]
        sized = sorted((view.pixel_size, view.city) for view in views if view.pixel_size)
        finest = {city: size for size, city in reversed(sized)}
        # All that a file depends on is in its name, so that corrected data is decoded again.
        causes = (
            (digest, replace(view, image=Path()), finest.get(view.city), reduction, clean)
            for view, digest in zip(views, digests or pixel_digests(views), strict=True)
        )
        self._names = [
            f"{index}-{hashlib.sha256(repr(cause).encode()).hexdigest()[:16]}"
            for index, cause in enumerate(causes)
        ]
        current = set(self._names)
        for path in folder.glob("*.npy"):
            if (name := _FILE_NAME.fullmatch(path.name)) and name.group(1) not in current:
                path.unlink()
        for index, view in enumerate(tracked(views, "decoding")):
            if not self.has(index, "rgb"):
                heights = cleaning.shrunk_heights(view.heights(), reduction)
                rgb = cleaning.shrunk_rgb(rasters.read_rgb(view.image, view.bits), reduction)
                if view.place is None:
                    # Coarser pixels show more ground, so only the part that all show is compared.
                    share = finest[view.city] / view.pixel_size if view.pixel_size else 1
                    self.put(index, "sketch", places.sketch(heights, self.poses[index], share))
                if clean:
                    heights = cleaning.without_outliers(heights, view.city)
                self.put(index, "measured", heights.astype(np.float16))
                self.put(index, "rgb", rgb)

    def places(self) -> list[str]:
        """As the metadata or the file names give them, and otherwise found from the heights."""
        names = [f"{view.city} {view.place}" for view in self.views]
        for city in {view.city for view in self.views}:
            unnamed = [i for i, v in enumerate(self.views) if v.city == city and v.place is None]
            groups = places.look_alikes(np.array([self.get(i, "sketch") for i in unnamed]))
            for index, group in zip(unnamed, groups, strict=True):
                names[index] = f"{city} like {self.views[unnamed[group]].name}"
        return names

    def has(self, index: int, layer: Layer) -> bool:
        return self._path(index, layer).exists()

    def get(self, index: int, layer: Layer) -> NDArray[Any]:
        try:
            return np.asarray(np.load(self._path(index, layer), mmap_mode="r"))
        except (ValueError, EOFError, FileNotFoundError) as error:
            raise DeckpilotError(f"{self.folder} is damaged; delete it and repeat") from error

    def put(self, index: int, layer: Layer, values: NDArray[Any]) -> None:
        np.save(saved := io.BytesIO(), values)  # to a file, NumPy would hide a full disk
        with replacing_file(self._path(index, layer)) as staging:
            staging.write_bytes(saved.getbuffer())

    def forget(self, layer: Layer) -> None:
        for index in range(len(self.views)):
            self._path(index, layer).unlink(missing_ok=True)

    def _path(self, index: int, layer: Layer) -> Path:
        return self.folder / f"{self._names[index]}.{layer}.npy"
