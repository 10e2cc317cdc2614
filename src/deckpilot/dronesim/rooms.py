"""The room of a script, in the frame that the drone starts in."""

from dataclasses import replace
from random import Random

import numpy as np

from deckpilot.dronesim.obstacles import Obstacles
from deckpilot.dronesim.scenarios import DOORWAY_WIDTH, Script
from deckpilot.scene.places import Place, room
from deckpilot.scene.solids import BOX, Material, Solids, carried

_FURNISHED_STRIP, _CORRIDOR_STRIP = 0.9, 0.25  # between a room's free area and its walls
_FLOOR_TOP = 0.03
_AROUND_TAKE_OFF, _AROUND_PEOPLE = 0.6, 0.3
_HEIGHTS = (0.1, 0.5, 0.9, 1.3, 1.7)


def room_for(script: Script, random: Random) -> Place:
    """Nothing stands where the drone is put down, or where people stand and walk."""
    strip = _CORRIDOR_STRIP if script.is_corridor else _FURNISHED_STRIP
    half_width = script.width / 2 - strip if script.width else random.uniform(3.3, 4.5)
    free = script.length / 2 - _FURNISHED_STRIP, half_width
    place = room(random, free, tidy=random.random() < 0.5, corridor=script.is_corridor)
    shift = np.array([script.length / 2 - script.behind, 0, 0], np.float32)
    solids, lights = carried(place.solids, np.eye(3, dtype=np.float32), shift), place.lights.copy()
    lights[:, :3] += shift
    obstacles = Obstacles(solids)
    trodden = {role.act(time / 4)[:2] for role in script.roles for time in range(80)}
    kept_free = [((0.0, 0.0), _AROUND_TAKE_OFF)]
    kept_free += [
        ((x, y), _AROUND_PEOPLE) for x, y in trodden if _is_outside(free, x - shift[0], y)
    ]
    is_clear = np.ones(len(solids), bool)
    for (x, y), reach in kept_free:
        for height in _HEIGHTS:
            is_clear &= obstacles.distances((x, y, height)) > reach
    solids = solids[is_clear | (obstacles.tops < _FLOOR_TOP)]
    if script.doorway:
        doorway = Solids()
        doorway.stand(BOX, (*script.doorway, 0), (1.2, DOORWAY_WIDTH + 0.3, 2.3), Material(0.5))
        solids = np.vstack([solids, doorway.packed()])
    return replace(place, solids=solids, lights=lights)


def obstacles_in(place: Place) -> Obstacles:
    """Everything but the floor."""
    return Obstacles(place.solids[Obstacles(place.solids).tops >= _FLOOR_TOP])


def _is_outside(free: tuple[float, float], x: float, y: float) -> bool:
    return abs(x) > free[0] - _AROUND_PEOPLE or abs(y) > free[1] - _AROUND_PEOPLE
