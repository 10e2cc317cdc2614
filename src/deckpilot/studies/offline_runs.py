"""The offline study's runs. Each has its own folder, and none is done twice."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path

import torch

from deckpilot.data.dataset import Dataset
from deckpilot.data.store import FrameStore
from deckpilot.files import replacing_file
from deckpilot.parallel import in_parallel
from deckpilot.studies.offline_plan import CONTENDERS, Candidate, OfflinePlan
from deckpilot.studies.offline_scores import RunScores, plain_views, score, swept_views
from deckpilot.train.checkpoint import load_checkpoint
from deckpilot.train.loop import fit
from deckpilot.train.machines import joined
from deckpilot.train.pose.task import pose_task
from deckpilot.train.runs import MODEL_FILE

RUNS_FOLDER, SCORES_FILE = "runs", "scores.json"
FORMAT_VERSION = 1

Run = tuple[Candidate, int]
Results = dict[Candidate, list[RunScores]]  # for each seed


@dataclass(frozen=True)
class Study:
    folder: Path
    data: Path
    test: Path
    plan: OfflinePlan

    @cached_property
    def training_frames(self) -> FrameStore:
        return FrameStore([Dataset(self.data)], self.folder)

    @cached_property
    def test_frames(self) -> FrameStore:
        return FrameStore([Dataset(self.test)], self.folder)

    def results(self, jobs: int) -> Results:
        """Finish whatever is unfinished, in `jobs` processes."""
        seeds = range(self.plan.seeds)
        runs = [(contender, seed) for seed in seeds for contender in CONTENDERS]
        pending = [run for run in runs if not self._is_scored(run)]
        if (jobs := min(jobs, len(pending))) > 1:
            unloaded = Study(self.folder, self.data, self.test, self.plan)
            threads = max(torch.get_num_threads() // jobs, 1)
            shares = [pending[n::jobs] for n in range(jobs)]
            list(in_parallel(partial(unloaded._finish, threads=threads), shares, jobs))
        elif pending:
            self._finish(pending)
        return {
            contender: [
                json.loads(self._scores_path((contender, seed)).read_bytes())["r2"]
                for seed in seeds
            ]
            for contender in CONTENDERS
        }

    def _finish(self, runs: Sequence[Run], threads: int | None = None) -> None:
        if threads:
            torch.set_num_threads(threads)
        test = self.test_frames
        views = plain_views(test), swept_views(test, self.plan.swept_frames)
        with joined() as worker:
            for run in runs:
                recipe, path = self.plan.recipe(*run), self._scores_path(run)
                fit(pose_task(self.training_frames, recipe), recipe.schedule, path.parent, worker)
                model = load_checkpoint(path.parent / MODEL_FILE)
                model.to(worker.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
                content = {"of": self._origin(run), "r2": score(model, test, *views)}
                with replacing_file(path) as staging:
                    staging.write_text(json.dumps(content) + "\n", "utf-8")

    def _scores_path(self, run: Run) -> Path:
        contender, seed = run
        return self.folder / RUNS_FOLDER / f"{contender.name}-{seed}" / SCORES_FILE

    def _is_scored(self, run: Run) -> bool:
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            return bool(json.loads(self._scores_path(run).read_bytes())["of"] == self._origin(run))
        return False

    def _origin(self, run: Run) -> dict[str, object]:
        """All that a run's scores depend on."""
        return {
            "format": FORMAT_VERSION,
            "recipe": asdict(self.plan.recipe(*run)),
            "swept_frames": self.plan.swept_frames,
            "data": [*self.training_frames.digests, *self.test_frames.digests],
        }
