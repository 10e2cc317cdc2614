"""Compiling a network into a build folder."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from deckpilot.codegen.emit import emit_sources
from deckpilot.codegen.layout import WORD
from deckpilot.codegen.manifest import (
    BENCH_FILE,
    BUILD_FOLDER,
    MODEL_FILE,
    WEIGHTS_FILE,
    Manifest,
    StageRecord,
)
from deckpilot.codegen.plan import MemoryPlan, StagePlan, plan_l1, plan_l2
from deckpilot.codegen.plan.l2 import check_weights
from deckpilot.codegen.pruning import pruned
from deckpilot.codegen.stages import lower
from deckpilot.codegen.tail_source import TailSource, results_of, write_tail
from deckpilot.codegen.weights_file import external_weights, weights_file
from deckpilot.errors import DeckpilotError
from deckpilot.files import replacing_folder
from deckpilot.gap8 import chip
from deckpilot.gap8.program import Program
from deckpilot.gap8.toolchain import L2OverflowError, compile_program
from deckpilot.graph.ir import Network
from deckpilot.graph.onnx.file import save_onnx
from deckpilot.graph.onnx.write import network_to_onnx

NETWORK_SOURCES = ("network.c", "network_weights.c", "network_kernels.S", "network_external.c")
# Measured on builds: bench.elf without its network and image, and the code that drives a stage.
_BENCH_BYTES, _STAGE_BYTES, _EXTERNAL_BYTES, _CHUNK_BYTES = 1500, 450, 2500, 16


@dataclass(frozen=True)
class BuildOptions:
    """The limits leave memory to your own application. Those of L2 include the network's code."""

    l1_limit: int = chip.L1_FREE_BYTES
    fuse: bool = True  # without it, every layer's whole output exists in memory, for debugging
    l2_limit: int = chip.L2_BYTES  # what does not fit stays in the external memory
    load_limit: int = chip.L2_BYTES  # past it, the weights are not part of the program
    image_room: int = 0  # bytes of the scratch, in whole words, that may hold the image


@dataclass(frozen=True)
class Draft:
    """All of a build that the limits of L2 do not change."""

    network: Network
    stages: tuple[StagePlan, ...]
    tail: TailSource
    code_bytes: int  # an estimate

    @classmethod
    def of(cls, network: Network, options: BuildOptions, *, is_hasty: bool = False) -> "Draft":
        if not 0 < options.l1_limit <= chip.L1_FREE_BYTES:
            raise DeckpilotError(f"the L1 limit must be 1 to {chip.L1_FREE_BYTES:,} bytes")
        network.prove_no_overflow()
        lowered = lower(pruned(network) if options.fuse else network, fuse=options.fuse)
        check_weights({f"{n}: {stage.name}": len(stage.weights) for n, stage in enumerate(lowered)})
        tail = (
            TailSource() if network.is_dense else write_tail(network, results_of(network, lowered))
        )
        room = min(options.l2_limit, chip.L2_BYTES - math.prod(network.signature.image_shape))
        room -= 5 * _STAGE_BYTES * len(lowered)  # roughly, with the kernels
        stages = plan_l1(
            lowered, tail.l1_bytes, options.l1_limit // WORD * WORD, room, is_hasty=is_hasty
        )
        kernels = {planned.tiling.cut.kernel.assembly("kernel") for planned in stages}
        instructions = sum(code.count("\n    ") for code in kernels)
        code_bytes = WORD * instructions + _STAGE_BYTES * len(stages) + tail.l2_bytes
        return cls(network, stages, tail, code_bytes)

    @property
    def bench_bytes(self) -> int:
        """What bench.elf takes of L2 beside the network."""
        signature = self.network.signature
        floats = 0 if self.network.is_dense else len(signature.outputs)
        return _BENCH_BYTES + math.prod(signature.image_shape) + WORD * floats

    def plan(self, options: BuildOptions) -> MemoryPlan:
        room = min(options.l2_limit, chip.L2_BYTES - self.bench_bytes) - self.code_bytes
        loadable = options.load_limit - self.code_bytes
        l2 = plan_l2(self.stages, room // WORD * WORD, loadable, options.image_room)
        if l2.is_external:
            room -= _EXTERNAL_BYTES + _CHUNK_BYTES * len(l2.streaming.chunks)
            room -= _STAGE_BYTES * len(l2.maps.slots)
            l2 = plan_l2(
                self.stages, room // WORD * WORD, loadable - _EXTERNAL_BYTES, options.image_room
            )
        return MemoryPlan(self.stages, l2)


def build(network: Network, folder: Path, options: BuildOptions = BuildOptions()) -> Manifest:
    """The network alone: its sources, `bench.elf`, the model and a manifest."""
    with replacing_folder(folder, BUILD_FOLDER) as staging:
        return write_build(Draft.of(network, options), staging, options)[0]


def write_build(draft: Draft, folder: Path, options: BuildOptions) -> tuple[Manifest, MemoryPlan]:
    """It plans again if the code turns out larger than its estimate allowed for."""
    while True:
        _write_sources(draft, plan := draft.plan(options), folder)
        try:
            sources = [folder / name for name in ("bench.c", *NETWORK_SOURCES)]
            compile_program(sources, folder / BENCH_FILE)
            program = Program.load(folder / BENCH_FILE)
            excess = program.l2_bytes - draft.bench_bytes - options.l2_limit
            if plan.l2.are_loaded and plan.l2.kept_bytes:
                excess = max(excess, program.loaded_bytes - _BENCH_BYTES - options.load_limit)
        except L2OverflowError as error:
            excess = error.lacking
        if excess <= 0:
            break
        draft = replace(draft, code_bytes=draft.code_bytes + excess + draft.code_bytes // 16)
    save_onnx(network_to_onnx(draft.network), folder / MODEL_FILE)
    manifest = _manifest(draft.network, plan, program)
    manifest.save(folder)
    return manifest, plan


def _write_sources(draft: Draft, plan: MemoryPlan, folder: Path) -> None:
    for name, text in emit_sources(draft.network, plan, draft.tail).items():
        (folder / name).write_text(text, "utf-8", newline="\n")
    (folder / WEIGHTS_FILE).unlink(missing_ok=True)
    if not plan.l2.are_loaded:
        (folder / WEIGHTS_FILE).write_bytes(weights_file(external_weights(plan)))


def _manifest(network: Network, plan: MemoryPlan, program: Program) -> Manifest:
    records = []
    for index, planned in enumerate(plan.stages):
        cut, stage, (memory, buffer) = planned.tiling.cut, planned.tiling.stage, plan.home(index)
        record = StageRecord(
            name=stage.name,
            last_layer=stage.last_layer,
            macs=stage.macs,
            weight_bytes=len(stage.weights),
            l1_bytes=plan.l1_in_use(index),
            bands=cut.bands,
            tiles=cut.tiles,
            output_memory=memory,
            output_offset=buffer.offset,
            streamed_bytes=plan.streamed_bytes(index),
        )
        records.append(record)
    return Manifest(
        network.macs, plan.l1_bytes, program.l2_bytes, program.loaded_bytes, tuple(records)
    )
