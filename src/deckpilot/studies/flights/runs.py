"""The study's flights. Each is kept in a file, and flown again only if its inputs have changed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from onnx import ModelProto

from deckpilot import batch
from deckpilot.dronesim.flight import PAPER_PLAN, PAPER_SECONDS, simulate
from deckpilot.dronesim.outcomes import origin_of
from deckpilot.firmware.pilot.binding import Phase
from deckpilot.studies.flights.plan import Contender, Trial

FLIGHTS_FOLDER = "flights"
TIMES = np.linspace(0, PAPER_SECONDS, 101)
CURVES = "distance_m", "height_above_head_m", "pitch_deg"  # at `TIMES`

Results = dict[Trial, batch.Result]  # a flight's summary, `held_s` and its `CURVES`


def fly_all(
    folder: Path, trials: Sequence[Trial], models: Mapping[str, ModelProto], processes: int
) -> Results:
    flown = {one: models.get(one.model or "") for one in {trial.contender for trial in trials}}
    origins = {one: origin_of(model, PAPER_PLAN, one.gimbal) for one, model in flown.items()}
    jobs = [
        batch.Job(t.name, t, folder / FLIGHTS_FOLDER / f"{t.name}.json", origins[t.contender])
        for t in trials
    ]
    outcomes = batch.finish(partial(_fly, flown), jobs, processes, "flying")
    return dict(zip(trials, outcomes, strict=True))


def _fly(models: Mapping[Contender, ModelProto | None], trial: Trial) -> batch.Result:
    flight = simulate(
        models[trial.contender],
        trial.scenario,
        trial.seed,
        replace(PAPER_PLAN, gimbal=trial.contender.gimbal, blind_seconds=PAPER_SECONDS),
        subject=trial.subject,
        lab=True,
        blind_landing=True,
    )
    path = flight.trajectory
    held = np.diff(path.time)[np.equal(path.phase[1:], Phase.HOLDING)].sum()
    truths = path.distance, path.height_above_head, np.degrees(path.drone[:, 4])
    curves = (np.interp(TIMES, path.time, values).round(3).tolist() for values in truths)
    return flight.summary() | {"held_s": round(held, 2)} | dict(zip(CURVES, curves, strict=True))
