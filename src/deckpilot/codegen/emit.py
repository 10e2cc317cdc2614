"""Turning a plan into the network's C and assembly files."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.resources import files

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from deckpilot.codegen import weights_file
from deckpilot.codegen.arena import Buffer
from deckpilot.codegen.kernels import Reach
from deckpilot.codegen.layout import GROUP, WORD, Layout
from deckpilot.codegen.plan import Memory, MemoryPlan
from deckpilot.codegen.plan.chunks import first_ticks
from deckpilot.codegen.plan.maps import OUTPUT, Port, ring_rows
from deckpilot.codegen.stages import THE_IMAGE
from deckpilot.codegen.tail_source import TailSource
from deckpilot.codegen.tiling import Tiling
from deckpilot.gap8.toolchain import library_headers
from deckpilot.graph.ir import Network
from deckpilot.graph.signature import Quantity
from deckpilot.graph.tensor import Grid

_GENERATED = (
    *("network.h", "network.c", "network_items.h"),
    *("network_weights.c", "network_kernels.S", "network_external.c"),
)
_COPIED = ("network_stage.h", "network_external.h", "network_float.h", "network_isa.h", "bench.c")

Fields = Mapping[str, object]


@dataclass(frozen=True)
class _StageText:
    index: int
    name: str
    symbol: str  # of its kernel
    kind: str
    arguments: list[str]
    summary: str
    fields: dict[str, str]
    weights: bytes
    assembly: str


def emit_sources(network: Network, plan: MemoryPlan, tail: TailSource) -> dict[str, str]:
    """Each file's name and text."""
    templates = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"comment": comment_text, "quantities": _quantities, "words": _words}
    kernels = [planned.tiling.cut.kernel for planned in plan.stages]
    results = {
        index: (f"{kernels[index].output.dtype.name}_t", planned.resident_output)
        for index, planned in enumerate(plan.stages)
        if planned.resident_output and planned.tiling.stage.is_result
    }
    symbols: dict[str, str] = {}
    context = {
        "signature": network.signature,
        "plan": plan,
        "stages": [_stage_text(plan, index, symbols) for index in range(len(plan.stages))],
        "items": list(dict.fromkeys(kernel.ITEM for kernel in kernels)),
        "most_inputs": max(len(kernel.inputs) for kernel in kernels),
        "external": _external(plan),
        "tail": tail,
        "results": results,
        "floats_offset": results and results[len(plan.stages) - 1][1].end - tail.l1_bytes,
        "maps": [_map(network, plan, tensor) for tensor in network.results if network.is_dense],
    }
    generated = {name: templates.get_template(f"{name}.j2").render(context) for name in _GENERATED}
    copied = {name: (files(__package__) / "c" / name).read_text("utf-8") for name in _COPIED}
    return generated | copied | library_headers()


def _external(plan: MemoryPlan) -> Fields:
    l2, weights = plan.l2, weights_file.external_weights(plan)
    return {
        "mark": weights_file.MARK,
        "factor": weights_file.CHECKSUM_FACTOR,
        "checksum": weights_file.checksum(weights),
        "kept_bytes": 0 if l2.are_loaded else l2.kept_bytes,
        "weight_bytes": len(weights),
        "band_slots": max((2 * (number - OUTPUT + 1) for _, number in l2.maps.slots), default=0),
        "chunks": [
            (l2.weight_offsets[c.stage] + c.place.start, c.offset, len(c.place), c.free_from)
            for c in l2.streaming.chunks
        ],
    }


def _map(network: Network, plan: MemoryPlan, tensor: int) -> Fields:
    stages = [planned.tiling.stage for planned in plan.stages]
    index = [stage.last_layer + 1 for stage in stages].index(tensor)
    grid = network.tensors[tensor].grid or Grid.of(1, 0, network.shapes[tensor].channels)
    return {
        "name": stages[index].name,
        "layout": stages[index].output,
        "offset": plan.home(index)[1].offset,
        "scales": [f"{scale!s}f" for scale in grid.scale.astype(np.float32)],
        "zeros": grid.zero.tolist(),
    }


def comment_text(text: str) -> str:
    """Text from a model file, cut down to characters that cannot end a comment or a line."""
    return re.sub(r"[^A-Za-z0-9_.+ -]", "_", text)[:80]


def _quantities(quantities: Sequence[Quantity]) -> str:
    names = (
        f"{comment_text(q.name)} ({comment_text(q.unit)})" if q.unit else comment_text(q.name)
        for q in quantities
    )
    return "\n *             ".join(textwrap.wrap(", ".join(names), 80, max_lines=20))


def _words(data: bytes) -> str:
    words = [f"0x{word:08x}," for word in np.frombuffer(data, "<u4").tolist()]
    return "\n".join("    " + " ".join(words[i : i + 8]) for i in range(0, len(words), 8))


def _stage_text(plan: MemoryPlan, index: int, symbols: dict[str, str]) -> _StageText:
    """`symbols` names the earlier stages' kernels, by their code. Layers alike share one."""
    cut = plan.stages[index].tiling.cut
    stage, kernel = cut.stage, cut.kernel
    shapes = ("x".join(map(str, layout.shape)) for layout in (stage.input, stage.output))
    summary = f"{' to '.join(shapes)}, {cut.bands} band(s) x {cut.tiles} weight tile(s)"
    fields = {name: _initialiser(v) for name, v in _stage_fields(plan, index).items() if v}
    words = re.findall("[A-Za-z0-9]+", stage.name)
    own, code = "_".join(["network", str(index), *words])[:48], kernel.assembly("kernel")
    symbol = symbols.setdefault(code, own)
    assembly = kernel.assembly(own) if symbol == own else ""
    arguments = [symbol] * bool(code) + [
        f"/* {name} */ {_initialiser(value)}" for name, value in kernel.arguments.items()
    ]
    return _StageText(
        index, stage.name, symbol, kernel.NAME, arguments, summary, fields, stage.weights, assembly
    )


def _stage_fields(plan: MemoryPlan, index: int) -> Fields:
    """The members of `stage_t`."""
    planned = plan.stages[index]
    tiling, cut = planned.tiling, planned.tiling.cut
    stage, kernel = cut.stage, cut.kernel
    inputs = [
        _geometry(kernel.inputs[n])
        | {"down": _window(kernel.reaches[n])}
        | _home(plan, giver, (index, n), _slots(tiling, planned.input_bands[n]))
        for n, giver in enumerate(stage.sources)
    ]
    if kernel.fill:
        inputs[0]["fill"] = (
            f"(const uint8_t[]){_initialiser([value % 256 for value in kernel.fill])}"
        )
    prefetches = {
        index + ahead: later.weights[0]
        for ahead, later in enumerate(plan.stages[index + 1 : index + 3], 1)
        if later.fetched_ahead == ahead
    }
    output = _home(plan, index, (index, OUTPUT), _slots(tiling, planned.output_bands))
    weights: dict[str, object] = {
        "source": stage.weights and _weights_source(plan, index),
        "groups": stage.groups,
        "group_bytes": len(stage.weights) // stage.groups,
        "tile_groups": cut.tile_groups,
        "bytes_per_row": stage.input.row_bytes * GROUP * stage.shares_input,
        "l1": _slots(tiling, planned.weights),
        "prefetched": bool(planned.fetched_ahead),
    }
    return {
        **{f"inputs[{number}]": fields for number, fields in enumerate(inputs)},
        "output": output if stage.shares_input else _geometry(stage.output) | output,
        "across": _window(kernel.across),
        "weights": weights,
        **{
            f"next_weights[{turn}]": {
                "source": _weights_source(plan, n),
                "l1": b.offset,
                "bytes": b.size,
            }
            for turn, (n, b) in enumerate(prefetches.items())
        },
        "rows": stage.rows,
        "band_rows": cut.band_rows,
        "band_parts": kernel.band_parts,
        "row_parts": kernel.row_parts(cut.band_rows),
        **_ticks(plan, index),
        "lead_items": tiling.lead_items(sum(buffer.size for buffer in prefetches.values())),
        "is_serial": tiling.slots == 1,
    }


def _weights_source(plan: MemoryPlan, index: int) -> Fields:
    if stream := plan.l2.streaming.streams.get(index):
        return asdict(stream)
    if plan.l2.are_loaded:
        return {"l2": f"network_weights_{index}"}
    return {"l2": f"network_kept_weights + {plan.l2.weight_offsets[index] // WORD}"}


def _ticks(plan: MemoryPlan, index: int) -> Fields:
    if not (chunks := plan.l2.streaming.chunks):
        return {}
    before, tick = [0, *first_ticks(plan.stages)][index : index + 2]
    frees_l2 = not index or any(before < chunk.free_from <= tick for chunk in chunks)
    return {"first_tick": tick, "frees_l2": frees_l2}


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


def _window(reach: Reach) -> dict[str, object]:
    return dict(reach._asdict(), divisor=reach.divisor if reach.divisor > 1 else 0)


def _home(plan: MemoryPlan, producer: int, port: Port, slots: list[int]) -> dict[str, object]:
    if producer == THE_IMAGE:
        return {"is_image": True, "l1": slots}
    memory, buffer = plan.home(producer)
    if memory is Memory.L1:
        return {"l1": [buffer.offset]}
    if memory is Memory.L2:
        return {"l2": f"l2_scratch + {buffer.offset}", "l1": slots}
    passage = plan.l2.maps.slots[port]
    in_ram = {"ram": buffer.offset, "ram_slot_bytes": passage.size // 2}
    if port[1] != OUTPUT:
        in_ram["ring_rows"] = ring_rows(plan.stages[port[0]].tiling.cut, port[1])
    return in_ram | {"l2": f"l2_scratch + {passage.offset}", "l1": slots}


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
