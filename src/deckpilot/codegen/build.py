"""Compiling a network into a build folder."""

from dataclasses import dataclass
from pathlib import Path

from deckpilot.codegen.emit import emit_sources
from deckpilot.codegen.manifest import BENCH_FILE, BUILD_FOLDER, MODEL_FILE, Manifest, StageRecord
from deckpilot.codegen.plan import Memory, MemoryPlan, plan_memory
from deckpilot.codegen.stages import LayerStage, lower
from deckpilot.codegen.tail_source import TailSource, results_of, write_tail
from deckpilot.errors import DeckpilotError
from deckpilot.files import replacing_folder
from deckpilot.gap8 import chip
from deckpilot.gap8.program import Program
from deckpilot.gap8.toolchain import L2OverflowError, compile_program
from deckpilot.graph.ir import Network
from deckpilot.graph.onnx.file import save_onnx
from deckpilot.graph.onnx.write import network_to_onnx

NETWORK_SOURCES = ("network.c", "network_weights.c", "network_kernels.S")


@dataclass(frozen=True)
class BuildOptions:
    l1_limit: int = chip.L1_FREE_BYTES  # lower it to leave L1 to your own application
    fuse: bool = True  # without it, every layer's output exists in memory, which helps debugging


def build(network: Network, folder: Path, options: BuildOptions = BuildOptions()) -> Manifest:
    """The network alone: its sources, `bench.elf`, the model and a manifest."""
    with replacing_folder(folder, BUILD_FOLDER) as staging:
        return write_build(network, staging, options)[0]


def plan_build(
    network: Network, options: BuildOptions, *, is_hasty: bool = False
) -> tuple[MemoryPlan, TailSource]:
    if not 0 < options.l1_limit <= chip.L1_FREE_BYTES:
        raise DeckpilotError(f"the L1 limit must be 1 to {chip.L1_FREE_BYTES:,} bytes")
    network.prove_no_overflow()
    stages = lower(network, fuse=options.fuse)
    tail = TailSource() if network.is_dense else write_tail(network, results_of(network, stages))
    _check_l2(stages, scratch_bytes=0)  # before planning, so that a huge model fails at once
    plan = plan_memory(stages, tail.l1_bytes, options.l1_limit // 4 * 4, is_hasty=is_hasty)
    _check_l2(stages, plan.l2_scratch_bytes)
    return plan, tail


def write_build(network: Network, folder: Path, options: BuildOptions) -> tuple[Manifest, int]:
    """Also returns the bytes of L2 that hold the tensors which leave L1."""
    plan, tail = plan_build(network, options)
    stages = [planned.tiling.stage for planned in plan.stages]
    for name, text in emit_sources(network, plan, tail).items():
        (folder / name).write_text(text, "utf-8", newline="\n")
    try:
        compile_program(
            [folder / name for name in ("bench.c", *NETWORK_SOURCES)], folder / BENCH_FILE
        )
    except L2OverflowError as error:
        raise _l2_shortage(stages, error.lacking) from error
    save_onnx(network_to_onnx(network), folder / MODEL_FILE)
    manifest = _manifest(network, plan, Program.load(folder / BENCH_FILE))
    manifest.save(folder)
    return manifest, plan.l2_scratch_bytes


def _check_l2(stages: list[LayerStage], scratch_bytes: int) -> None:
    channels, rows, columns = stages[0].input.shape
    needed = sum(len(stage.weights) for stage in stages) + channels * rows * columns + scratch_bytes
    if needed > chip.L2_BYTES:
        raise _l2_shortage(stages, needed - chip.L2_BYTES)


def _l2_shortage(stages: list[LayerStage], lacking: int) -> DeckpilotError:
    largest = max(stages, key=lambda stage: len(stage.weights) + stage.output.size)
    weights = sum(len(stage.weights) for stage in stages)
    return DeckpilotError(
        f"the model does not fit L2: at least {lacking:,} bytes are lacking; shrink layer "
        f"{largest.name!r}, the largest, with {len(largest.weights):,} bytes of weights and "
        f"{largest.output.size:,} of output; all weights take {weights:,}"
    )


def _manifest(network: Network, plan: MemoryPlan, program: Program) -> Manifest:
    records = []
    for index, planned in enumerate(plan.stages):
        tiling, stage, resident = planned.tiling, planned.tiling.stage, planned.resident_output
        record = StageRecord(
            name=stage.name,
            last_layer=stage.last_layer,
            macs=stage.macs,
            weight_bytes=len(stage.weights),
            l1_bytes=plan.l1_in_use(index),
            bands=tiling.bands,
            tiles=tiling.tiles,
            output_memory=Memory.L1 if resident else Memory.L2,
            output_offset=(resident or plan.l2_outputs[index]).offset,
        )
        records.append(record)
    return Manifest(
        network.macs, plan.l1_bytes, program.l2_bytes, program.loaded_bytes, tuple(records)
    )
