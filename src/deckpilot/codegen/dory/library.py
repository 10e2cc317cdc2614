"""DORY's network, and the float tail that it lacks, behind our own `network.h`."""

import math
import shutil
import tempfile
from importlib.resources import files
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from deckpilot.codegen.dory.export import ARENA_BYTES, write_inputs
from deckpilot.codegen.dory.generate import L1_BYTES, OUTPUT_FOLDER, Dory, check_output
from deckpilot.codegen.dory.limits import DoryLayer, dory_layers, heads_of, with_heads
from deckpilot.codegen.emit import comment_text
from deckpilot.codegen.plan import L2Plan
from deckpilot.codegen.plan.maps import Maps
from deckpilot.codegen.tail_source import listed, write_tail
from deckpilot.errors import DeckpilotError
from deckpilot.gap8.toolchain import library_headers
from deckpilot.graph.ir import Network
from deckpilot.graph.ops.head import Head


def write_library(network: Network, dory: Dory, folder: Path) -> None:
    dory.check()
    layers = dory_layers(network)
    sources = added_sources(network, layers)
    with tempfile.TemporaryDirectory(prefix="deckpilot-") as name:
        scratch = Path(name)
        golden = write_inputs(layers, network.signature.image_shape, scratch)
        dory.generate(scratch)
        check_output(scratch / OUTPUT_FOLDER, layers, golden)
        shutil.copytree(scratch / OUTPUT_FOLDER, folder / OUTPUT_FOLDER)
    for name, text in sources.items():
        (folder / name).write_text(text, "utf-8", newline="\n")


def added_sources(network: Network, layers: list[DoryLayer]) -> dict[str, str]:
    """Each file's name and text."""
    last, network = layers[-1], with_heads(network)
    heads = [] if isinstance(last.layer, Head) else heads_of(network)
    outputs = [network.shapes[tensor] for tensor in network.results]
    sums = [listed(math.prod(outputs[n]), f"head_{n}({{}})") for n in range(len(heads))]
    tail = write_tail(network, sums or [listed(last.output.channels, "result[{}]")])
    if tail.l1_bytes > L1_BYTES:
        raise DeckpilotError(
            f"the float tail needs {tail.l1_bytes:,} bytes of L1, and DORY leaves it {L1_BYTES:,}; "
            "give the model fewer outputs"
        )
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(__package__), PackageLoader("deckpilot.codegen")]),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["quantities"] = lambda all_: ", ".join(
        comment_text(quantity.name) + f" ({comment_text(quantity.unit)})" * bool(quantity.unit)
        for quantity in all_
    )
    context = {
        "signature": network.signature,
        "plan": {"l1_bytes": L1_BYTES, "l2": L2Plan(Maps({}, {}, [], {}), ())},
        "arena_bytes": ARENA_BYTES,
        "result": last.output,
        "heads": list(zip(heads, outputs, strict=False)),
        "tail": tail,
        "maps": [],
    }
    generated = {
        name: templates.get_template(f"{name}.j2").render(context)
        for name in ("network.h", "network.c", "dory_team.h")
    }
    copied = {
        "network_float.h": (files("deckpilot.codegen") / "c/network_float.h").read_text("utf-8"),
        **{name: c_file(name) for name in ("dory_team.c", "pulp.h", "network.mk")},
    }
    return generated | copied | library_headers()


def c_file(name: str) -> str:
    return (files(__package__) / "c" / name).read_text("utf-8")
