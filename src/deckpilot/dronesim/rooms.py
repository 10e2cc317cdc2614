"""The room of a script, in the frame that the drone starts in."""

import math
from collections.abc import Sequence
from dataclasses import replace
from random import Random

import numpy as np
from numpy.typing import NDArray

from deckpilot.compiled import Floats
from deckpilot.dronesim.airframe import RADIUS
from deckpilot.dronesim.layout import Room
from deckpilot.dronesim.obstacles import Obstacles
from deckpilot.dronesim.posters import THICKNESS, HungPoster
from deckpilot.dronesim.scenarios import DOORWAY_WIDTH, Script
from deckpilot.errors import DeckpilotError
from deckpilot.scene import textures
from deckpilot.scene.furniture import anything
from deckpilot.scene.places import Place, room
from deckpilot.scene.solids import BOX, Material, Solids, carried, textured

_FURNISHED_STRIP, _CORRIDOR_STRIP = 0.9, 0.25  # between a room's free area and its walls
_FLOOR_TOP, _HEADROOM = 0.03, 2.2
_AROUND_TAKE_OFF, _AROUND_PEOPLE = 0.6, 0.3
_HEIGHTS = (0.1, 0.5, 0.9, 1.3, 1.7)


def room_for(
    script: Script, random: Random, posters: Sequence[HungPoster] = (), *, lab: bool = False
) -> Place:
    """Nothing stands where the drone is put down, or where people stand and walk."""
    strip = _CORRIDOR_STRIP if script.is_corridor else _FURNISHED_STRIP
    half_width = script.width / 2 - strip if script.width else random.uniform(3.3, 4.5)
    free = script.length / 2 - _FURNISHED_STRIP, half_width
    place = room(random, free, tidy=random.random() < 0.5 or lab, corridor=script.is_corridor)
    aside = (script.layout.left - script.layout.right) / 2 if script.layout else 0
    shift = np.array([script.length / 2 - script.behind, aside, 0], np.float32)
    solids, lights = carried(place.solids, np.eye(3, dtype=np.float32), shift), place.lights.copy()
    lights[:, :3] += shift
    obstacles = Obstacles(solids)
    trodden = {role.act(time / 4)[:2] for role in script.roles for time in range(80)}
    kept_free = [((0.0, 0.0), _AROUND_TAKE_OFF)]
    kept_free += [
        ((x, y), _AROUND_PEOPLE) for x, y in trodden if _is_outside(free, x - shift[0], y - aside)
    ]
    is_clear = np.ones(len(solids), bool)
    for (x, y), reach in kept_free:
        for height in _HEIGHTS:
            is_clear &= obstacles.distances((x, y, height)) > reach
    if script.layout:
        solids = _laid_out(script.layout, solids, is_clear, posters, random)
    else:
        solids = solids[is_clear | (obstacles.tops < _FLOOR_TOP)]
    if script.doorway:
        doorway = Solids()
        doorway.stand(BOX, (*script.doorway, 0), (1.2, DOORWAY_WIDTH + 0.3, 2.3), Material(0.5))
        solids = np.vstack([solids, doorway.packed()])
    return replace(place, solids=solids, lights=lights)


def _laid_out(
    room: Room,
    drawn: Floats,
    is_clear: NDArray[np.bool_],
    posters: Sequence[HungPoster],
    random: Random,
) -> Floats:
    """What lies flat on the walls always stays."""
    low, high = Obstacles(drawn).bounds
    inner = np.array([(-room.back, -room.right, 0), (room.front, room.left, _HEADROOM)])
    inner += np.array([[1], [-1]]) * (THICKNESS - 0.01, THICKNESS - 0.01, _FLOOR_TOP)
    intrudes = ((high > inner[0]) & (low < inner[1])).all(axis=1)
    own = Solids()
    for one in room.obstacles:
        surface = anything(random)
        if one.shade is not None:
            surface = textured(random, textures.CLOUDS, max(one.shade, 0.02), 0.25, 6)
        own.move_to(one.x, one.y, one.yaw)
        own.stand(BOX, (0, 0, one.bottom), (one.length, one.width, one.height), surface)
    if Obstacles(own.packed()).distances((0, 0, 0.02)).min(initial=math.inf) <= RADIUS:
        raise DeckpilotError("an obstacle stands where the drone takes off, at (0, 0); move it")
    own.move_to(0, 0, 0)
    for poster in posters:
        poster.add_board(own)
    return np.vstack([drawn[~intrudes | (is_clear & room.furnished)], own.packed()])


def obstacles_in(place: Place) -> Obstacles:
    """Everything but the floor."""
    return Obstacles(place.solids[Obstacles(place.solids).tops >= _FLOOR_TOP])


def _is_outside(free: tuple[float, float], x: float, y: float) -> bool:
    return abs(x) > free[0] - _AROUND_PEOPLE or abs(y) > free[1] - _AROUND_PEOPLE
