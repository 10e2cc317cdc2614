"""The static plan: each stage's tiling, and where everything lies at every moment."""

from dataclasses import dataclass, replace

from deckpilot.codegen.arena import Buffer
from deckpilot.codegen.plan.l1 import Memory, StagePlan, plan_l1
from deckpilot.codegen.plan.l2 import L2Plan, plan_l2
from deckpilot.codegen.plan.maps import OUTPUT, ring_rows
from deckpilot.gap8.chip import EXTERNAL_BYTES_PER_CYCLE

__all__ = ["L2Plan", "Memory", "MemoryPlan", "StagePlan", "plan_l1", "plan_l2"]


@dataclass(frozen=True)
class MemoryPlan:
    stages: tuple[StagePlan, ...]
    l2: L2Plan

    @property
    def l1_buffers(self) -> list[Buffer]:
        return [buffer for stage in self.stages for buffer in stage.buffers]

    @property
    def l1_bytes(self) -> int:
        return max(buffer.end for buffer in self.l1_buffers)

    def l1_in_use(self, index: int) -> int:
        nearby = [buffer for stage in self.stages[: index + 3] for buffer in stage.buffers]
        return max(
            sum(b.size for b in nearby if b.born <= instant <= b.last_used)
            for instant in (2 * index, 2 * index + 1)
        )

    def home(self, index: int) -> tuple[Memory, Buffer]:
        """Of a stage's output."""
        if resident := self.stages[index].resident_output:
            return Memory.L1, resident
        maps = self.l2.maps
        if index in maps.in_ram:
            return Memory.RAM, maps.in_ram[index]
        return Memory.L2, maps.in_l2[index]

    def streamed_bytes(self, index: int) -> int:
        """What a stage moves to and from the external memory."""
        chunks = (chunk for chunk in self.l2.streaming.chunks if chunk.stage == index)
        return self._moved_bytes(index) + sum(len(chunk.place) for chunk in chunks)

    def _moved_bytes(self, index: int) -> int:
        """Those of tensors."""
        cut, slots = self.stages[index].tiling.cut, self.l2.maps.slots
        total = cut.stage.output.size * ((index, OUTPUT) in slots)
        for n, (layout, reach) in enumerate(
            zip(cut.kernel.inputs, cut.kernel.reaches, strict=True)
        ):
            rows = cut.stage.rows if ring_rows(cut, n) else cut.band_rows
            for first in range(0, cut.stage.rows, rows) if (index, n) in slots else ():
                last = min(first + rows, cut.stage.rows) - 1
                bottom = min(reach.first(last) + reach.size, layout.shape.height)
                total += (bottom - max(reach.first(first), 0)) * layout.row_bytes
        return total

    @property
    def cycles(self) -> int:
        """An estimate."""
        stages = [
            replace(planned, cycles=max(planned.cycles, round(moved / EXTERNAL_BYTES_PER_CYCLE)))
            for index, planned in enumerate(self.stages)
            for moved in [self._moved_bytes(index)]
        ]
        return self.l2.streaming.cycles(stages)
