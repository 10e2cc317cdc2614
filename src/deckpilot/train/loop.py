"""The one training loop: CPU or CUDA, one process or several, resumable at any step."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from deckpilot.errors import DeckpilotError
from deckpilot.report.progress import progress_bar
from deckpilot.train import runs
from deckpilot.train.machines import Worker
from deckpilot.train.optimisers import Optimiser, Schedule

Batch = Sequence[Tensor]
Metrics = dict[str, float]

_SAVE_SECONDS = 30
_LOADER_THREADS = 4  # for a GPU; on a CPU they would only take the training's cores


class Task(Protocol):
    """What is learnt. Batches depend only on their arguments, which makes resuming exact."""

    @property
    def objective(self) -> nn.Module:
        """Called with a batch's tensors, it returns the loss."""

    @property
    def settings(self) -> Mapping[str, object]:
        """Whatever a resumed run must share with its start, as JSON values."""

    @property
    def epoch_size(self) -> int: ...

    def batch(self, epoch: int, samples: range) -> Batch: ...

    def validate(self, device: torch.device) -> Metrics:
        """Must include `loss`, by which the best model is chosen."""

    def save_model(self, path: Path) -> None: ...


def run_settings(task: Task, schedule: Schedule) -> dict[str, object]:
    return asdict(schedule) | dict(task.settings)


def fit(
    task: Task, schedule: Schedule, folder: Path, worker: Worker, *, may_continue: bool = False
) -> list[Metrics]:
    """Train, resume or continue, keeping the best model in `folder`.

    Returns the metrics of each epoch on today's data.
    """
    return _Run(task, schedule, folder, worker, may_continue).finish()


class _Run:
    def __init__(
        self, task: Task, schedule: Schedule, folder: Path, worker: Worker, may_continue: bool
    ) -> None:
        self.task, self.schedule, self.folder, self.worker = task, schedule, folder, worker
        self.share = min(schedule.batch_size, task.epoch_size) // worker.workers
        if self.share < 2 or schedule.epochs < 1:
            raise DeckpilotError("training needs an epoch, and 2 samples a batch for each process")
        self.steps_per_epoch = task.epoch_size // (self.share * worker.workers)
        self.objective = task.objective.to(worker.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.bfloat16 = schedule.mixed_precision and worker.has_bfloat16
        precision = torch.bfloat16 if self.bfloat16 else torch.float32
        self.optimiser = Optimiser(self.objective, schedule, precision)
        # Steps count from the stage's first epoch; a run has a further stage if it is continued.
        self.progress: dict[str, Any] = dict.fromkeys(("step", "first_epoch", "compared_from"), 0)
        self.progress |= {"steps": 1, "loss_sum": 0.0, "seconds": 0.0, "history": []}

        settings = run_settings(task, schedule)
        state: Any = worker.from_first(
            runs.open_run(folder, settings, may_continue) if worker.rank == 0 else None
        )
        if state:
            # What the objective notes about each frame does not carry over to other frames.
            fresh, saved = self.objective.state_dict(), state.pop("objective")
            fitting = {key: saved[key] for key in saved if saved[key].shape == fresh[key].shape}
            self.objective.load_state_dict(fresh | fitting)
            self.optimiser.restore(state.pop("optimiser"))
            self.progress = state
        self.steps = self.steps_per_epoch * (schedule.epochs - self.progress["first_epoch"])
        # Another number of processes may divide an epoch differently.
        step = self.progress["step"] * self.steps // self.progress["steps"]
        self.progress |= {"step": step, "steps": self.steps}

    def finish(self) -> list[Metrics]:
        worker, progress, objective = self.worker, self.progress, self.objective
        if worker.workers > 1:
            objective = nn.parallel.DistributedDataParallel(objective)
        saved = time.monotonic()
        objective.train()
        with progress_bar("training", self.steps, shown=worker.rank == 0) as report:
            for step, batch in self._batches():
                torch.manual_seed(hash((self.schedule.seed, step, worker.rank)))  # for dropout
                with torch.autocast(worker.device.type, torch.bfloat16, enabled=self.bfloat16):
                    loss = objective(*(tensor.to(worker.device) for tensor in batch))
                objective.zero_grad()
                loss.backward()
                self.optimiser.step(self.schedule.rate_at((step + 0.5) / self.steps))
                progress["step"], value = step + 1, worker.mean(loss.item())
                progress["loss_sum"] += value
                if not math.isfinite(value):
                    raise _diverged(step)
                report(step + 1, f"epoch {len(progress['history']) + 1}, loss {value:.3f}")
                epoch_ended = (step + 1) % self.steps_per_epoch == 0
                if worker.rank == 0 and (epoch_ended or time.monotonic() - saved > _SAVE_SECONDS):
                    progress["seconds"] += time.monotonic() - saved
                    saved = time.monotonic()
                    self._save(epoch_ended)
        return list(progress["history"][progress["compared_from"] :])

    def _batches(self) -> Iterator[tuple[int, Batch]]:
        def load(step: int) -> tuple[int, Batch]:
            epoch, index = divmod(step, self.steps_per_epoch)
            first = (index * self.worker.workers + self.worker.rank) * self.share
            return step, self.task.batch(first_epoch + epoch, range(first, first + self.share))

        first_epoch, steps = self.progress["first_epoch"], range(self.progress["step"], self.steps)
        return map(load, steps) if self.worker.device.type == "cpu" else prefetched(load, steps)

    def _save(self, epoch_ended: bool) -> None:
        progress, history = self.progress, self.progress["history"]
        if epoch_ended:
            self.objective.eval()
            with torch.no_grad():
                scores = self.task.validate(self.worker.device)
            if not all(map(math.isfinite, scores.values())):
                raise _diverged(progress["step"])
            rivals = history[progress["compared_from"] :]
            if all(scores["loss"] < row["validation_loss"] for row in rivals):
                self.task.save_model(self.folder / runs.MODEL_FILE)
            self.objective.train()
            row = {"epoch": len(history) + 1, "seconds": progress["seconds"]}
            row["training_loss"] = progress["loss_sum"] / self.steps_per_epoch
            history.append(row | {f"validation_{name}": score for name, score in scores.items()})
            progress["loss_sum"] = 0.0
        weights = {"objective": self.objective.state_dict(), "optimiser": self.optimiser.state()}
        runs.save_state(self.folder, progress | weights)


def _diverged(step: int) -> DeckpilotError:
    return DeckpilotError(
        f"the loss is not finite at step {step}; lower the learning rate and give another folder"
    )


def prefetched(
    load: Callable[[int], tuple[int, Batch]], steps: range
) -> Iterator[tuple[int, Batch]]:
    pending: deque[Future[tuple[int, Batch]]] = deque()
    with ThreadPoolExecutor(_LOADER_THREADS) as pool:
        for step in steps:
            pending.append(pool.submit(load, step))
            if len(pending) > 2 * _LOADER_THREADS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
