"""The paper's two models for the flights, trained on rendered frames that reach as far."""

from pathlib import Path

from deckpilot.data.dataset import LABELS_FILE
from deckpilot.evaluate.quantizing import quantize_file
from deckpilot.scene.takes import TakeOptions
from deckpilot.studies import offline_plan
from deckpilot.studies.flights_plan import Plan
from deckpilot.train.rendering import render_dataset
from deckpilot.train.runs import MODEL_FILE
from deckpilot.train.training import train

_TAKES, _SEED = TakeOptions(empty_share=0, distances=(0.7, 6.5)), 1003


def trained_model(folder: Path, head: str, plan: Plan, jobs: int) -> Path:
    """The int8 file of a `stateless` or `stateful` model with pitch augmentation. It resumes."""
    data = folder / "models" / f"data-{plan.frames}"
    run = folder / "models" / f"{head}-{plan.frames}-{plan.epochs}"
    model = run.with_suffix(".onnx")
    if not model.exists():
        if not (data / LABELS_FILE).exists():
            render_dataset(data, plan.frames, _SEED, _TAKES, jobs)
        training = offline_plan.OfflinePlan(
            "fast", "160x16", plan.epochs, seeds=1, swept_frames=None
        )
        train(data, run, training.recipe(offline_plan.Candidate(head, augmented=True), seed=0))
        quantize_file(run / MODEL_FILE, data, model)
    return model
