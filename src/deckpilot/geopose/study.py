"""The paper's whole chain: data, three networks, the ablation, and one page of results."""

import json
from dataclasses import asdict
from pathlib import Path

from deckpilot.errors import DeckpilotError
from deckpilot.files import replacing_file
from deckpilot.geopose.findings import Findings, Part, measure
from deckpilot.geopose.networks import Inputs
from deckpilot.geopose.recipes import Recipe
from deckpilot.geopose.render import SYNTHETIC_FILE, render
from deckpilot.geopose.study_page import write_study_page
from deckpilot.geopose.training import Trainer
from deckpilot.geopose.units import Unit
from deckpilot.train import runs
from deckpilot.train.machines import joined

DATA_FOLDER, RUN_FOLDER, PAGE_FILE, RESULTS_FILE = "data", "run", "report.html", "results.json"
_SMALLEST_SIDE = 256
_ABLATION: tuple[Inputs, ...] = ("both", "rgb", "heights")


def study(
    folder: Path,
    recipe: Recipe,
    data: Path | None = None,
    unit: Unit | None = None,
    device: str | None = None,
) -> Findings:
    """Renders cities unless `data` is given. The same call resumes. The model is `folder/run`."""
    with joined(device) as worker:
        runs.open_run(folder, {"study": "geopose"})
        if data is None:
            data = folder / DATA_FOLDER
            if not (data / SYNTHETIC_FILE).exists():
                crop = max(recipe.heights.crop, recipe.pose.crop, _SMALLEST_SIDE)
                render(data, side=crop * recipe.reduction)
        trainer = Trainer(data, folder / RUN_FOLDER, recipe, unit, worker)
        if not any(trainer.store.poses[index] for index in trainer.split.test):
            raise DeckpilotError(f"{data}: every test image's label holds NaN; add labelled ones")
        heights = trainer.heights()
        findings = measure(trainer, heights, {inputs: trainer.pose(inputs) for inputs in _ABLATION})
        synthetic = (data / SYNTHETIC_FILE).exists()
        write_study_page(folder / PAGE_FILE, trainer, trainer.autoencoder(), findings, synthetic)
    with replacing_file(folder / RESULTS_FILE) as staging:
        staging.write_text(json.dumps(summary(findings), indent=2) + "\n", "utf-8")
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
