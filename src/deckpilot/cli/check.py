from dataclasses import asdict

import typer

from deckpilot.cli.common import AsJson, Model, PerChannel, print_json
from deckpilot.cli.model_options import InputScale, L1Limit, ViewOption
from deckpilot.gap8.chip import CLUSTER_MAX_HZ, L1_FREE_BYTES


def check(
    model: Model,
    l1_limit: L1Limit = L1_FREE_BYTES,
    view: ViewOption = None,
    input_scale: InputScale = None,
    mean: PerChannel = "0",
    std: PerChannel = "1",
    as_json: AsJson = False,
) -> None:
    """List every reason why a model would not build or flash, or else its memory and speed."""
    from deckpilot.codegen.build import BuildOptions
    from deckpilot.evaluate.checking import check
    from deckpilot.frontends.scaling import InputScaling

    scaling = InputScaling.parsed(input_scale, mean, std)
    verdict = check(model, BuildOptions(l1_limit), view, scaling)
    if as_json:
        print_json({"ok": verdict.ok} | asdict(verdict))
    else:
        for problem in verdict.problems:
            print(f"- {problem}")
        if verdict.ok:
            camera = ", with --camera colour or grey" * verdict.takes_colour
            print(f"{model} can be built and flashed{camera}.")
        if verdict.cycles:
            l2 = f" and {verdict.l2_bytes:,} of L2" if verdict.l2_bytes else ""
            print(
                f"{verdict.macs:,} MACs in about {verdict.cycles:,} cycles "
                f"({1000 * verdict.cycles / CLUSTER_MAX_HZ:.1f} ms), with about "
                f"{verdict.l1_bytes:,} bytes of L1{l2}."
            )
        if verdict.streamed_bytes:
            print(f"Each run moves about {verdict.streamed_bytes:,} bytes of external memory.")
    if not verdict.ok:
        raise typer.Exit(1)
