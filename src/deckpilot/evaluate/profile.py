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
    streamed_bytes: int = 0  # to and from the external memory
    streaming_waits: int = 0  # the cycles, among `cycles`, for which core 0 waited for those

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

    waits, layers = _external_waits(bench), []
    sizes = [
        (s.name, s.macs, s.weight_bytes, s.l1_bytes, s.streamed_bytes)
        for s in bench.manifest.stages
    ]
    for (name, macs, weights, l1, streamed), ((start, before), (end, after)) in zip(
        [*sizes, ("float tail", 0, 0, 0, 0)], pairwise(marks), strict=True
    ):
        counted = asdict(after - before)
        spent = {name: sum(counted[n] for n in parts) / CORES for name, parts in ACTIVITIES.items()}
        waited = sum(len(wait) for wait in waits if start <= wait.start < end)
        layers.append(LayerProfile(name, end - start, macs, weights, l1, spent, streamed, waited))
    return layers


def _external_waits(bench: Bench) -> list[range]:
    """In cycles. They come from a run of their own, which takes the same course."""
    if "network_wait_begins" not in bench.program.symbols:
        return []
    simulator, waits = bench.start(*bench.sample_inputs()), []
    while not simulator.run(bench.cycle_limit, bench.program.symbols["network_wait_begins"]):
        began = simulator.cycles
        bench.run_to(simulator, "network_wait_ends")
        waits.append(range(began, simulator.cycles))
    return waits
