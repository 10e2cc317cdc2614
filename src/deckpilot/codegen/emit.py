"""Turning a plan into the network's C and assembly files."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from deckpilot.codegen.arena import Buffer
from deckpilot.codegen.kernels.conv import ConvKernel
from deckpilot.codegen.kernels.head import HeadKernel
from deckpilot.codegen.kernels.pool import PoolKernel
from deckpilot.codegen.kernels.stem import StemKernel
from deckpilot.codegen.kernels.sum import SumKernel
from deckpilot.codegen.layout import GROUP, Layout
from deckpilot.codegen.plan import Plan
from deckpilot.codegen.stages import THE_IMAGE, Stage
from deckpilot.codegen.tail_source import TailSource
from deckpilot.codegen.tiling import Tiling
from deckpilot.gap8.toolchain import library_headers
from deckpilot.graph.ir import SUMS, Conv
from deckpilot.graph.signature import Quantity, Signature

_GENERATED = ("network.h", "network.c", "network_weights.c", "network_kernels.S")
_COPIED = ("network_stage.h", "network_items.h", "network_float.h", "network_isa.h", "bench.c")
_KINDS = {
    ConvKernel: "conv",
    StemKernel: "stem",
    PoolKernel: "pool",
    HeadKernel: "head",
    SumKernel: "sum",
}

Fields = Mapping[str, object]


@dataclass(frozen=True)
class _StageText:
    index: int
    name: str
    kind: str
    summary: str
    fields: dict[str, str]
    weights: bytes
    assembly: str


def emit_sources(signature: Signature, plan: Plan, tail: TailSource) -> dict[str, str]:
    """Each file's name and text."""
    templates = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"comment": comment_text, "quantities": _quantities, "words": _words}
    heads = {
        index: planned.resident_output
        for index, planned in enumerate(plan.stages)
        if planned.resident_output and planned.tiling.stage.output.bounds == SUMS
    }
    context = {
        "signature": signature,
        "plan": plan,
        "stages": [_stage_text(plan, index) for index in range(len(plan.stages))],
        "tail": tail,
        "heads": heads,
        "floats_offset": heads[len(plan.stages) - 1].end - tail.l1_bytes,
    }
    generated = {name: templates.get_template(f"{name}.j2").render(context) for name in _GENERATED}
    copied = {name: (files(__package__) / "c" / name).read_text("utf-8") for name in _COPIED}
    return generated | copied | library_headers()


def comment_text(text: str) -> str:
    """Text from a model file, cut down to characters that cannot end a comment or a line."""
    return re.sub(r"[^A-Za-z0-9_.+ -]", "_", text)[:80]


def _quantities(quantities: Sequence[Quantity]) -> str:
    names = (
        f"{comment_text(q.name)} ({comment_text(q.unit)})" if q.unit else comment_text(q.name)
        for q in quantities
    )
    return "\n *             ".join(textwrap.wrap(", ".join(names), 80))


def _words(data: bytes) -> str:
    words = [f"0x{word:08x}," for word in np.frombuffer(data, "<u4").tolist()]
    return "\n".join("    " + " ".join(words[i : i + 8]) for i in range(0, len(words), 8))


def _stage_text(plan: Plan, index: int) -> _StageText:
    tiling = plan.stages[index].tiling
    stage, kind = tiling.stage, _KINDS[type(tiling.stage.kernel)]
    shapes = ("x".join(map(str, layout.shape)) for layout in (stage.input, stage.output))
    summary = f"{' to '.join(shapes)}, {tiling.bands} band(s) x {tiling.tiles} weight tile(s)"
    fields = {name: _initialiser(v) for name, v in _stage_fields(plan, index).items() if v}
    assembly = stage.kernel.assembly(f"network_kernel_{index}")
    return _StageText(index, stage.name, kind, summary, fields, stage.weights, assembly)


def _stage_fields(plan: Plan, index: int) -> Fields:
    """The members of `stage_t`."""
    planned = plan.stages[index]
    tiling, stage = planned.tiling, planned.tiling.stage
    size, stride, padding = stage.window.size, stage.window.stride, stage.window.padding
    down, across = (
        {"size": size[n], "stride": stride[n], "before": padding[n], "after": padding[n + 2]}
        for n in (0, 1)
    )
    source, *addend = (
        _geometry(layout) | _home(plan, giver, _slots(tiling, bands))
        for layout, giver, bands in zip(
            stage.inputs, stage.sources, planned.input_bands, strict=True
        )
    )
    if fill := _fill(stage):
        source["fill"] = f"(const uint8_t[]){_initialiser(list(fill))}"
    prefetch = next(
        (s.weights[0] for s in plan.stages[index + 1 : index + 2] if s.is_prefetched), None
    )
    output = _home(plan, index, _slots(tiling, planned.output_bands))
    weights: dict[str, object] = {
        "l2": f"network_weights_{index}" if stage.weights else None,
        "groups": stage.groups,
        "group_bytes": len(stage.weights) // stage.groups,
        "tile_groups": tiling.tile_groups,
        "bytes_per_row": stage.input.row_bytes * GROUP * stage.is_dense_head,
        "l1": _slots(tiling, planned.weights),
        "prefetched": planned.is_prefetched,
    }
    if isinstance(kernel := stage.kernel, ConvKernel):
        weights |= {
            "requantisation_bytes": kernel.requant_bytes,
            "tap_row_bytes": kernel.tap_row_bytes,
        }
        weights["is_depthwise"] = kernel.is_depthwise
    return {
        "input": source,
        "addend": addend and addend[0],
        "output": output if stage.is_dense_head else _geometry(stage.output) | output,
        "down": down,
        "across": across,
        "weights": weights,
        "next_weights": prefetch
        and {"l2": f"network_weights_{index + 1}", "l1": prefetch.offset, "bytes": prefetch.size},
        "rows": stage.rows,
        "band_rows": tiling.band_rows,
        "row_parts": tiling.row_parts,
        "is_shared_whole": tiling.is_shared_whole,
        "lead_items": tiling.lead_items(prefetch.size if prefetch else 0),
        "is_serial": tiling.slots == 1,
    }


def _slots(tiling: Tiling, buffers: Sequence[Buffer]) -> list[int]:
    """A serial stage uses its one slot on both turns."""
    return [buffer.offset for buffer in buffers] * (2 // tiling.slots)


def _geometry(layout: Layout) -> dict[str, object]:
    return {
        "rows": layout.shape.height,
        "columns": layout.shape.width,
        "pixel_bytes": layout.pixel_bytes,
        "row_bytes": layout.row_bytes,
        "is_wide": layout.is_wide,
    }


def _fill(stage: Stage) -> tuple[int, ...]:
    layer = stage.kernel.conv if isinstance(stage.kernel, StemKernel) else stage.kernel.layer
    return layer.fill if isinstance(layer, Conv) and any(layer.fill) else ()


def _home(plan: Plan, producer: int, slots: list[int]) -> dict[str, object]:
    if producer == THE_IMAGE:
        return {"is_image": True, "l1": slots}
    if resident := plan.stages[producer].resident_output:
        return {"l1": [resident.offset]}
    return {"l2": f"l2_scratch + {plan.l2_outputs[producer].offset}", "l1": slots}


def _initialiser(value: object) -> str:
    """C for a value. Members that are zero are left out, and long lines break between members."""
    match value:
        case bool():
            return str(value).lower()
        case list():
            return "{" + ", ".join(map(_initialiser, value)) + "}"
        case dict():
            lines = [""]
            for member in (f".{name} = {_initialiser(v)}, " for name, v in value.items() if v):
                if len(lines[-1] + member) > 78:
                    lines.append("")
                lines[-1] += member
            return "{" + "\n        ".join(line.rstrip() for line in lines).rstrip(",") + "}"
        case _:
            return str(value)
