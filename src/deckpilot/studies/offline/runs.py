"""The offline study's runs. Each has its own folder, and none is done twice."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray

from deckpilot import batch
from deckpilot.data.dataset import Dataset
from deckpilot.data.store import FrameStore
from deckpilot.geometry import Doubles
from deckpilot.studies.offline import networks
from deckpilot.studies.offline.plan import (
    RENDERED_SETS,
    STRANGERS,
    TEST,
    Candidate,
    Head,
    OfflinePlan,
)
from deckpilot.studies.offline.scores import DELAYS_MS, RunScores, plain_r2, score, swept_views
from deckpilot.studies.offline.task import PROTOCOL, CopiesTask, split
from deckpilot.train.loop import fit
from deckpilot.train.machines import joined
from deckpilot.train.pose.loss import Trunk
from deckpilot.train.runs import MODEL_FILE

RUNS_FOLDER, SCORES_FILE = "runs", "scores.json"

Run = tuple[Candidate, int]
Results = dict[Candidate, list[RunScores]]  # for each seed


@dataclass(frozen=True)
class Study:
    folder: Path
    sets: Mapping[str, Path]  # named as in `RENDERED_SETS`
    plan: OfflinePlan
    _stores: dict[str, FrameStore] = field(default_factory=dict, init=False)

    @property
    def is_rendered(self) -> bool:
        return STRANGERS in self.sets

    def frames(self, name: str) -> FrameStore:
        if name not in self._stores:
            self._stores[name] = FrameStore([Dataset(self.sets[name])], self.folder)
        return self._stores[name]

    def results(self, processes: int) -> Results:
        """Finish whatever is unfinished."""
        contenders, seeds = self.plan.contenders(rendered=self.is_rendered), self.plan.seeds
        jobs = [self._job((contender, seed)) for seed in range(seeds) for contender in contenders]
        threads = max(torch.get_num_threads() // processes, 1)
        study = replace(self) if processes > 1 else self  # open files do not travel
        scores = batch.finish(partial(study._run, threads=threads), jobs, processes, "runs")
        return {
            contender: cast(list[RunScores], scores[n :: len(contenders)])
            for n, contender in enumerate(contenders)
        }

    def _job(self, run: Run) -> batch.Job:
        origin = {
            "protocol": PROTOCOL,
            "recipe": asdict(self.plan.recipe(*run)),
            "swept_frames": self.plan.swept_frames,
            "data": [self.frames(name).digests for name in (run[0].data, TEST)],
        }
        return batch.Job(self._folder(run).name, run, self._folder(run) / SCORES_FILE, origin)

    def _folder(self, run: Run) -> Path:
        return self.folder / RUNS_FOLDER / f"{run[0].name}-{run[1]}"

    def _run(self, run: Run, threads: int) -> batch.Result:
        torch.set_num_threads(threads)
        (contender, _), recipe, folder = run, self.plan.recipe(*run), self._folder(run)
        data, test = self.frames(contender.data), self.frames(TEST)
        swept = swept_views(test, self.plan.swept_frames)  # refuses wrong labels before training
        task = CopiesTask(data, contender.head, recipe, self.folder)
        with joined() as worker:
            fit(task, recipe.schedule, folder, worker)
        task.model.load_state_dict(torch.load(folder / MODEL_FILE, weights_only=True)["model"])
        read = partial(_read, task.objective.eval(), contender.head, worker.device)
        late = [RENDERED_SETS[TEST].attitudes(ms / 1000) for ms in DELAYS_MS if self.is_rendered]
        scores = score(read, test, swept, late)
        scores["familiar"] = plain_r2(read, data, split(data)[1])
        if self.is_rendered:
            scores["strangers"] = plain_r2(read, self.frames(STRANGERS))
        return dict(scores)


@torch.inference_mode()
def _read(
    trunk: Trunk, head: Head, device: torch.device, pixels: NDArray[np.uint8], attitudes: Doubles
) -> NDArray[np.float32]:
    features = trunk.features(torch.from_numpy(pixels).to(device)).contiguous()
    states = (torch.from_numpy(networks.states(head, one)).to(device) for one in attitudes)
    return torch.stack([trunk.model.head(features, *one.T) for one in states]).cpu().numpy()
