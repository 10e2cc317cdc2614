from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from deckpilot.cli.common import AsJson, print_json, print_table
from deckpilot.cli.train import Preset

study = typer.Typer(help="Repeat the paper's experiments.", no_args_is_help=True)


@study.command()
def offline(
    output: Annotated[Path, typer.Option("--output", "-o", help="The study's folder.")],
    data: Annotated[
        Path | None, typer.Option(help="A training set; rendered if not given.")
    ] = None,
    test: Annotated[Path | None, typer.Option(help="A test set of other people.")] = None,
    preset: Annotated[
        Preset, typer.Option(help="Sets the schedule and the next three.")
    ] = Preset.FAST,
    seeds: Annotated[int | None, typer.Option(min=1, help="Runs of each model.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1)] = None,
    variant: Annotated[str | None, typer.Option(help="160x32, 160x16 or 80x32.")] = None,
    only: Annotated[
        list[str] | None, typer.Option(help="A model, such as stateless-augmented; repeatable.")
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, help="Runs at a time.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Compare pitch augmentation, a pitch input and the geometric head. Repeat it to resume."""
    from deckpilot.report.page import PAGE_FILE
    from deckpilot.studies.offline import study_offline
    from deckpilot.studies.offline.plan import PLANS
    from deckpilot.studies.offline.tables import r2_table

    options: dict[str, Any] = {"seeds": seeds, "epochs": epochs, "variant": variant}
    options["only"] = tuple(only or ())
    plan = replace(PLANS[preset], **{k: v for k, v in options.items() if v is not None})
    results = study_offline(output, plan, data=data, test=test, jobs=jobs)
    if as_json:
        r2 = {contender.name: scores for contender, scores in results.items()}
        return print_json({"page": str(output / PAGE_FILE), "r2": r2})
    table = r2_table(results, "plain")
    print(f"Wrote {output / PAGE_FILE}. Median R² on the test set, and its range over the seeds:")
    print_table(table.header, table.rows)


@study.command()
def flights(
    output: Annotated[Path, typer.Option("--output", "-o", help="The study's folder.")],
    stateless: Annotated[
        Path | None, typer.Option(help="A model without a pitch input, for paper-stateless.")
    ] = None,
    stateful: Annotated[
        Path | None, typer.Option(help="A model with a pitch input, for paper-stateful.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            help="stateless, stateful, shipped, shipped-no-gimbal or perfect; repeatable."
        ),
    ] = None,
    scenario: Annotated[
        list[str] | None, typer.Option(help="stand, kneel, walk, turn or leave; repeatable.")
    ] = None,
    subjects: Annotated[int, typer.Option(help="How many people.")] = 3,
    runs: Annotated[int, typer.Option(help="Flights with each, in different rooms.")] = 5,
    frames: Annotated[
        int | None, typer.Option(min=1, help="Train those two anew, on so many.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Train them anew, for so many.")] = None,
    jobs: Annotated[int, typer.Option(min=1, help="Flights at a time.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Fly the paper's closed-loop experiments in simulation. Repeat it to resume."""
    from deckpilot.report.page import PAGE_FILE
    from deckpilot.studies.flights import study_flights
    from deckpilot.studies.flights.plan import Plan
    from deckpilot.studies.flights.tables import errors_table

    plan = Plan(tuple(only or ()), tuple(scenario or ()), subjects, runs, frames, epochs)
    results = study_flights(output, plan, stateless=stateless, stateful=stateful, jobs=jobs)
    if as_json:
        rows = [
            trial._asdict() | {"contender": trial.contender.name} | outcome
            for trial, outcome in results.items()
        ]
        return print_json({"page": str(output / PAGE_FILE), "flights": rows})
    table = errors_table(results)
    print(f"Wrote {output / PAGE_FILE}. Errors over the last second, as the median (95% interval):")
    print_table(table.header, table.rows)
