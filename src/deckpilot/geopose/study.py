"""The paper's whole chain: data, three networks, the ablation, and one page of results."""

import json
from dataclasses import asdict
from pathlib import Path

from deckpilot.errors import DeckpilotError
from deckpilot.files import FolderKind, adding_to_folder, working_in
from deckpilot.geopose.findings import Findings, Part, measure
from deckpilot.geopose.networks import Inputs
from deckpilot.geopose.recipes import GeoposeRecipe
from deckpilot.geopose.render import SYNTHETIC_FILE, render
from deckpilot.geopose.run_folder import training_in
from deckpilot.geopose.study_page import write_study_page
from deckpilot.geopose.training import Trainer
from deckpilot.geopose.units import Unit
from deckpilot.train.machines import joined

DATA_FOLDER, RUN_FOLDER, PAGE_FILE, RESULTS_FILE = "data", "run", "report.html", "results.json"
_STUDY = FolderKind("geopose study", "run.json", ('"study": "geopose"',), (PAGE_FILE, RESULTS_FILE))
_SMALLEST_SIDE = 256
_ABLATION: tuple[Inputs, ...] = ("both", "rgb", "heights")


def study(
    folder: Path,
    recipe: GeoposeRecipe,
    data: Path | None = None,
    unit: Unit | None = None,
    device: str | None = None,
    bits: int | None = None,
) -> Findings:
    """Renders cities unless `data` is given. The same call resumes. The model is `folder/run`."""
    with (
        joined(device) as worker,
        working_in(folder, _STUDY, [DATA_FOLDER]),
        training_in(folder / RUN_FOLDER),
    ):
        if data is None:
            data = folder / DATA_FOLDER
            if not (data / SYNTHETIC_FILE).exists():
                crop = max(recipe.heights.crop, recipe.pose.crop, _SMALLEST_SIDE)
                render(data, side=crop * recipe.reduction)
        trainer = Trainer(data, folder / RUN_FOLDER, recipe, unit, worker, bits)
        if not any(trainer.store.poses[index] for index in trainer.split.test):
            raise DeckpilotError(f"{data}: every test image's label holds NaN; add labelled ones")
        heights = trainer.heights()
        findings = measure(trainer, heights, {inputs: trainer.pose(inputs) for inputs in _ABLATION})
        autoencoder, synthetic = trainer.autoencoder(), (data / SYNTHETIC_FILE).exists()
        with adding_to_folder(folder, _STUDY) as staging:
            write_study_page(staging / PAGE_FILE, trainer, autoencoder, findings, synthetic)
            text = json.dumps(summary(findings), indent=2)
            (staging / RESULTS_FILE).write_text(text + "\n", "utf-8")
    return findings


def summary(findings: Findings) -> dict[str, object]:
    """As JSON values: metres, pixels per metre and radians."""
    trials = {
        name: {"scale": t.scale._asdict(), "angle": t.angle._asdict(), "r2_95": t.r2_intervals}
        for name, t in findings.trials.items()
    }
    parts = {"training": _summary(findings.training), "test": _summary(findings.test)}
    return {"format": 1, **parts, "trials": trials}


def _summary(part: Part) -> dict[str, object]:
    errors = {name: getattr(part, name)._asdict() for name in ("heights", "scale", "angle")}
    return part._asdict() | errors | {"challenge": asdict(part.challenge)}
