"""What only a simulation knows, told as rows of a log."""

from typing import Protocol

from deckpilot.dronesim.world import World

_TELLING_SECONDS = 0.05


class Record(Protocol):
    def __call__(self, time: float, kind: str, *values: float, name: str = "") -> None: ...


class Truth:
    """`start` is the log's 0 on the world's clock."""

    def __init__(self, world: World, record: Record, start: float) -> None:
        self._world, self._record, self._start, self._due = world, record, start, 0.0

    @property
    def time(self) -> float:
        return self._world.time - self._start

    def tell_room(self) -> None:
        for outline in self._world.outlines():
            self._record(self.time, "box", *outline)

    def tell(self) -> None:
        """Call it at every step."""
        world, time = self._world, self.time
        if time >= self._due:
            self._due = time + _TELLING_SECONDS - 1e-6
            self._record(time, "truth", *world.drone.true.position, world.drone.true.yaw)
            for number, (head, heading) in enumerate(world.heads(world.time), 1):
                self._record(time, "head", *head, heading, name=str(number))
