"""The study's flights. Each is kept in a file, and flown again only if its inputs have changed."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from onnx import ModelProto

from deckpilot.dronesim.flight import PAPER_PLAN, PAPER_SECONDS, simulate
from deckpilot.files import replacing_file
from deckpilot.firmware.native import flight_sources
from deckpilot.firmware.pilot.binding import Phase
from deckpilot.report.progress import tracked
from deckpilot.studies.flights.plan import Trial
from deckpilot.workers import worker_pool

FLIGHTS_FOLDER, FORMAT_VERSION = "flights", 1
TIMES = np.linspace(0, PAPER_SECONDS, 101)


@dataclass(frozen=True)
class Outcome:
    distance_error_m: float | None
    altitude_error_m: float | None
    closest_m: float
    ended: str
    reason: str
    held_s: float
    distance_m: list[float]  # from the head, at `TIMES`
    height_above_head_m: list[float]


Results = dict[Trial, Outcome]


def fly_all(
    folder: Path, trials: Sequence[Trial], models: Mapping[str, ModelProto], jobs: int
) -> Results:
    shared = json.dumps([FORMAT_VERSION, repr(PAPER_PLAN), flight_sources()]).encode()
    origins = {
        name: hashlib.sha256(shared + (model.SerializeToString() if model else b"")).hexdigest()
        for name, model in [(None, None), *models.items()]
    }
    jobs_by_trial = {
        trial: _Job(
            trial,
            models[trial.contender.model] if trial.contender.model else None,
            origins[trial.contender.model],
            folder / FLIGHTS_FOLDER / f"{trial.name}.json",
        )
        for trial in trials
    }
    pending = [job for job in jobs_by_trial.values() if not job.kept()]
    if (jobs := min(jobs, len(pending))) > 1:
        with worker_pool(jobs) as pool:
            for future in tracked([pool.submit(job.fly) for job in pending], "flying"):
                future.result()
    else:
        for job in tracked(pending, "flying"):
            job.fly()
    return {trial: job.kept() or job.fly() for trial, job in jobs_by_trial.items()}


@dataclass(frozen=True)
class _Job:
    trial: Trial
    model: ModelProto | None
    origin: str  # a digest of the model, the plan, the pilot and the follower
    path: Path

    def kept(self) -> Outcome | None:
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            content = json.loads(self.path.read_bytes())
            if content["of"] == self.origin:
                return Outcome(**content["outcome"])
        return None

    def fly(self) -> Outcome:
        trial = self.trial
        plan = replace(PAPER_PLAN, gimbal=trial.contender.gimbal, blind_seconds=PAPER_SECONDS)
        flight = simulate(
            self.model, trial.scenario, trial.seed, plan, subject=trial.subject, blind_landing=True
        )
        path = flight.trajectory
        held = np.diff(path.time)[np.equal(path.phase[1:], Phase.HOLDING)].sum()
        distance, height = (
            np.interp(TIMES, path.time, values).round(3).tolist()
            for values in (path.distance, path.height_above_head)
        )
        assert flight.closest_m is not None
        errors = flight.distance_error_m, flight.altitude_error_m
        ending = flight.ended, flight.reason
        outcome = Outcome(*errors, flight.closest_m, *ending, round(held, 2), distance, height)
        content = {"format": FORMAT_VERSION, "of": self.origin, "outcome": asdict(outcome)}
        with replacing_file(self.path) as staging:
            staging.write_text(json.dumps(content) + "\n", "utf-8")
        return outcome
