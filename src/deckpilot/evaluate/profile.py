"""Where a build's cycles go, layer by layer, on the built-in simulator."""

from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path

from deckpilot.evaluate.bench import Bench
from deckpilot.gap8.chip import CORES

# What a layer's cycles go to, in terms of the simulator's counters.
ACTIVITIES = {
    "multiplying": ("dot_products",),
    "loading": ("loads_and_stores",),
    "requantising": ("requantising",),
    "control": ("other_instructions",),
    "copying": ("dma_waits", "bus_waits"),
    "stalls": ("pipeline_stalls", "bank_conflicts"),
    "cache misses": ("icache_waits",),
    "waiting": ("asleep",),
}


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
    simulator = bench.start(*bench.sample_inputs())
    bench.run_to(simulator, "network_tail")
    marks = [(simulator.cycles, simulator.counters()) for _ in bench.stage_starts(simulator)]
    bench.run_to(simulator, "bench_stop_timer")
    marks.append((simulator.cycles, simulator.counters()))

    sizes = [(s.name, s.macs, s.weight_bytes, s.l1_bytes) for s in bench.manifest.stages]
    layers = []
    for (name, macs, weight_bytes, l1_bytes), ((start, before), (end, after)) in zip(
        [*sizes, ("float tail", 0, 0, 0)], pairwise(marks), strict=True
    ):
        counted = asdict(after - before)
        spent = {name: sum(counted[n] for n in parts) / CORES for name, parts in ACTIVITIES.items()}
        layers.append(LayerProfile(name, end - start, macs, weight_bytes, l1_bytes, spent))
    return layers
