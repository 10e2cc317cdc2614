from pathlib import Path
from typing import Annotated

import typer

from deckpilot.cli.common import AsJson, print_json


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")] = Path(
        "demo"
    ),
    as_json: AsJson = False,
) -> None:
    """Run the whole pipeline and write a report."""
    from deckpilot.studies.demo import run_demo

    report = run_demo(output, announce=(lambda _: None) if as_json else print)
    if as_json:
        print_json({"report": str(report)})
    else:
        print(f"Open {report}")
