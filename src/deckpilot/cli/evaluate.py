from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from deckpilot.cli.common import AsJson, Model, label, print_json, print_table
from deckpilot.graph.signature import POSE


def evaluate(
    model: Model,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A data set.")],
    all_pitches: Annotated[
        bool, typer.Option("--all-pitches", help="Score all 65 crops, not only the centre one.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Score a pose model on a data set. A build runs on the simulated GAP8."""
    from deckpilot.evaluate.scores import evaluate_file
    from deckpilot.report.progress import tracked

    scores = evaluate_file(model, data, all_pitches, partial(tracked, title="Scoring"))
    if as_json:
        print_json(asdict(scores))
        return
    print(
        "{total:,} crops: {in_view:,} with the head in view ({phi:,} with phi within ±90°), "
        "{out_of_view:,} with it out of view, {empty:,} with nobody.".format(**scores.samples)
    )
    print_table(
        ["output", "R²", "MAE"],
        ([label(q), _shown(scores.r2[q.name]), _shown(scores.mae[q.name])] for q in POSE),
    )
    if presence := scores.presence:
        print(
            f"Presence: accuracy {_shown(presence.accuracy)}, recall {_shown(presence.recall)}, "
            f"false-alarm rate {_shown(presence.false_alarm_rate)}"
        )


def _shown(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"
