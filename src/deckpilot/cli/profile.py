from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from deckpilot.cli.common import AsJson, print_json, print_table
from deckpilot.gap8.chip import CLUSTER_MAX_HZ


def profile(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A build folder.")],
    as_json: AsJson = False,
) -> None:
    """Show a build's cycles and memory by layer, on the built-in simulator."""
    from deckpilot.evaluate.profile import ACTIVITIES, profile

    layers = profile(folder)
    cycles, macs = sum(layer.cycles for layer in layers), sum(layer.macs for layer in layers)
    if as_json:
        print_json({"cycles": cycles, "macs": macs, "layers": list(map(asdict, layers))})
        return
    weights, l1 = sum(a.weight_bytes for a in layers), max(a.l1_bytes for a in layers)
    rows = [(a.name, a.cycles, a.macs, a.weight_bytes, a.l1_bytes) for a in layers]
    print_table(
        ["layer", "cycles", "MACs", "MAC/cycle", "weight bytes", "L1 bytes"],
        (
            [name, f"{spent:,}", f"{work:,}", f"{work / spent:.1f}", *(f"{n:,}" for n in sizes)]
            for name, spent, work, *sizes in [*rows, ("total", cycles, macs, weights, l1)]
        ),
    )
    print("\nThe average core's cycles, by what it did:")
    spent = [(a.name, list(a.activity.values())) for a in layers]
    spent.append(("total", [sum(a.activity[key] for a in layers) for key in ACTIVITIES]))
    print_table(
        ["layer", *ACTIVITIES], ([name, *(f"{n:,.0f}" for n in row)] for name, row in spent)
    )
    moves = [(a.name, a.streamed_bytes, a.streaming_waits) for a in layers]
    if streamed := sum(a.streamed_bytes for a in layers):
        print("\nFlash and HyperRAM:")
        moves.append(("total", streamed, sum(a.streaming_waits for a in layers)))
        print_table(
            ["layer", "bytes streamed", "cycles waited"],
            ([name, f"{size:,}", f"{waited:,}"] for name, size, waited in moves if size or waited),
        )
    print(f"\n{cycles / CLUSTER_MAX_HZ * 1e3:.2f} ms at {CLUSTER_MAX_HZ / 1e6:.0f} MHz, simulated.")
