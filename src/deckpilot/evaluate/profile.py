"""Where a build's cycles go, layer by layer, on the built-in simulator."""

from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from deckpilot.evaluate.bench import Bench
from deckpilot.gap8.chip import CORES


@dataclass(frozen=True)
class LayerProfile:
    name: str
    cycles: int
    macs: int
    weight_bytes: int
    l1_bytes: int
    activity: dict[str, float]  # the average core's cycles by what it did; they add up to `cycles`

    @property
    def macs_per_cycle(self) -> float:
        return self.macs / self.cycles


def profile(folder: Path) -> list[LayerProfile]:
    """The second of two inferences on a random image, ending with the float tail."""
    bench = Bench(folder)
    image = np.random.default_rng(0).integers(0, 256, bench.signature.image_shape, np.uint8)
    # Software floating point has short cuts for zero, so a zero state would flatter it.
    simulator = bench.start(image, np.full(len(bench.signature.states), 0.1, np.float32))
    bench.run_to(simulator, "network_tail")
    marks = [(simulator.cycles, simulator.counters()) for _ in bench.stage_starts(simulator)]
    bench.run_to(simulator, "bench_stop_timer")
    marks.append((simulator.cycles, simulator.counters()))

    sizes = [(s.name, s.macs, s.weight_bytes, s.l1_bytes) for s in bench.manifest.stages]
    layers = []
    for (name, *figures), ((start, before), (end, after)) in zip(
        [*sizes, ("float tail", 0, 0, 0)], pairwise(marks), strict=True
    ):
        spent = {key: (n - getattr(before, key)) / CORES for key, n in asdict(after).items()}
        layers.append(LayerProfile(name, end - start, *figures, activity=spent))
    return layers
