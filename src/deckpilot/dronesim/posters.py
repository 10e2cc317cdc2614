"""Users' pictures on the walls. The renderer lights a white board, and this tints it."""

import math
from pathlib import Path

import numpy as np
from PIL import Image

from deckpilot.data.images import read_pixels
from deckpilot.dronesim.layout import WALLS, Poster, Room
from deckpilot.geometry import rotation
from deckpilot.scene.camera import SceneCamera, Viewpoint
from deckpilot.scene.renderer import Sight
from deckpilot.scene.solids import BOX, Material, Solids
from deckpilot.scene.visibility import empty_samples

THICKNESS = 0.08  # which brings it before the wall's fittings
_FINEST, _COARSEST, _DARKEST = 512, 4, 0.03


class HungPoster:
    def __init__(self, poster: Poster, room: Room) -> None:
        image = Image.fromarray(read_pixels(Path(poster.file), 1)[0])
        self._size = np.array([poster.width * image.height / image.width, poster.width])
        self._yaw = WALLS.index(poster.wall) * math.pi / 2
        outwards, left, up = rotation(self._yaw, 0, 0).T
        self._centre = (getattr(room, poster.wall) - THICKNESS) * outwards
        self._centre += poster.along * abs(left) + poster.above_floor * up
        self._axes = np.array([-up, -left, outwards])  # rows, columns and depth
        image.thumbnail((_FINEST, _FINEST))
        self._levels = [np.asarray(image)]
        while min(image.size) > _COARSEST:
            image = image.reduce(2)
            self._levels.append(np.asarray(image))

    def add_board(self, solids: Solids) -> None:
        height, width = self._size
        x, y, z = self._centre + THICKNESS / 2 * self._axes[2]
        solids.add(BOX, (x, y, z), (THICKNESS, width, height), Material(0.9), (self._yaw, 0, 0))

    def paint(self, sight: Sight, view: Viewpoint, camera: SceneCamera) -> None:
        rays = empty_samples(camera.focal, camera.barrel)
        seen = np.dstack([np.ones_like(sight.depth), rays.left[::2], rays.up[::2]])
        turn = self._axes @ rotation(view.yaw, view.pitch, view.roll)
        local = seen * sight.depth[..., None] @ turn.T + self._axes @ (view.position - self._centre)
        shares = local[..., :2] / self._size + 0.5
        is_on = (abs(local[..., 2]) < 0.005) & ((shares >= 0) & (shares < 1)).all(axis=2)
        if not is_on.any():
            return
        # About two of its pixels to one of the camera's, which the lens then blurs.
        across = 2 * self._size[1] * camera.focal / float(np.median(sight.depth[is_on]))
        pixels = min(self._levels, key=lambda level: abs(math.log(level.shape[1] / across)))
        rows, columns = (shares[is_on] * pixels.shape).astype(int).T
        sight.light[is_on] *= np.maximum(
            (pixels[rows, columns] / 255) ** (1 / camera.gamma), _DARKEST
        )
