from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deckpilot.cli.common import AsJson, Model, PerChannel, label, print_json, print_table
from deckpilot.cli.model_options import InputScale, ViewOption
from deckpilot.errors import DeckpilotError
from deckpilot.graph.signature import POSE

if TYPE_CHECKING:
    from deckpilot.evaluate.classes import ClassScores
    from deckpilot.evaluate.scores import Scores

_WIDEST_CONFUSION = 20


def evaluate(
    model: Model,
    data: Annotated[
        Path,
        typer.Argument(metavar="DATA", help="A data set, or a folder with one for each class."),
    ],
    all_pitches: Annotated[
        bool, typer.Option("--all-pitches", help="Score all 65 crops, not only the centre one.")
    ] = False,
    classes: Annotated[
        str | None,
        typer.Option(help="In the outputs' order, with commas. Default: the subfolders, sorted."),
    ] = None,
    input_scale: InputScale = None,
    mean: PerChannel = "0",
    std: PerChannel = "1",
    view: ViewOption = None,
    as_json: AsJson = False,
) -> None:
    """Score a pose model or a classifier. A build runs on the simulated GAP8."""
    from deckpilot.data.dataset import LABELS_FILE
    from deckpilot.evaluate.classes import score_classes
    from deckpilot.evaluate.predict import Predictor
    from deckpilot.evaluate.scores import evaluate_file
    from deckpilot.frontends.scaling import InputScaling
    from deckpilot.report.progress import tracked

    predictor = Predictor(model, scaling=InputScaling.parsed(input_scale, mean, std), view=view)
    track = partial(tracked, title="Scoring")
    is_pose = {part.name for part in POSE} <= {q.name for q in predictor.signature.outputs}
    if is_pose or (classes is None and (data / LABELS_FILE).exists()):
        if classes:
            raise DeckpilotError(f"{model} gives a pose; leave out --classes")
        scores = evaluate_file(model, data, all_pitches, track, predictor)
        print_json(asdict(scores)) if as_json else _print_pose(scores)
    elif all_pitches:
        raise DeckpilotError(f"{model} gives no pose; leave out --all-pitches")
    else:
        order = [name.strip() for name in classes.split(",")] if classes else None
        counts = score_classes(predictor, data, order, track)
        print_json(asdict(counts)) if as_json else _print_classes(counts)


def _print_classes(scores: "ClassScores") -> None:
    print(f"Accuracy {scores.accuracy:.1%} on {scores.samples:,} images.")
    rows = [row for row in enumerate(scores.confusion) if any(row[1])]
    if len(scores.classes) <= _WIDEST_CONFUSION:
        header = ["true class, and taken for:", *scores.classes]
        print_table(header, ([scores.classes[n], *map(str, row)] for n, row in rows))
        return
    print_table(
        ["true class", "images", "right", "most often taken for"],
        (
            [scores.classes[n], str(sum(row)), str(row[n]), scores.classes[row.index(max(row))]]
            for n, row in rows
        ),
    )


def _print_pose(scores: "Scores") -> None:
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
