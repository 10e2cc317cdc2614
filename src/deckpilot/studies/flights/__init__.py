"""The in-field experiment of Cereda et al., flown in simulation, and some flights beyond it."""

from pathlib import Path

from onnx import ModelProto

from deckpilot import shipped
from deckpilot.errors import DeckpilotError
from deckpilot.evaluate.models import load_model
from deckpilot.files import claim_folder
from deckpilot.firmware.config import can_follow
from deckpilot.graph.onnx.file import signature_of
from deckpilot.graph.signature import PITCH
from deckpilot.studies.flights.plan import SHIPPED_EPOCHS, SHIPPED_FRAMES, Plan
from deckpilot.studies.flights.report import FOLDER, write_report
from deckpilot.studies.flights.runs import Results, fly_all

_WHOLE = Plan()


def study_flights(
    folder: Path,
    plan: Plan = _WHOLE,
    *,
    stateless: Path | None = None,
    stateful: Path | None = None,
    jobs: int = 1,
) -> Results:
    """Run or resume the study in `folder`, and write its page and CSV files there.

    A model that is not given is the shipped one, unless the plan has it trained. Then, with more
    than one job, call this under `if __name__ == "__main__":`, as for any pool of processes.
    """
    paths = {"stateless": stateless, "stateful": stateful, "shipped": Path(shipped.NAME)}
    models = {name: _checked(path, name) for name, path in paths.items() if path}
    claim_folder(folder, FOLDER)
    for name in dict.fromkeys(trial.contender.model for trial in plan.trials):
        if name and name not in models:
            models[name] = load_model(_papers_model(folder, name, plan, jobs))
    results = fly_all(folder, plan.trials, models, jobs)
    write_report(folder, results)
    return results


def _papers_model(folder: Path, head: str, plan: Plan, jobs: int) -> Path:
    if not (plan.frames or plan.epochs):
        return shipped.FOLDER / f"paper-{head}.onnx"
    from deckpilot.studies.flights.models import trained_model  # only this loads torch

    frames, epochs = plan.frames or SHIPPED_FRAMES, plan.epochs or SHIPPED_EPOCHS
    return trained_model(folder, head, frames, epochs, jobs)


def _checked(path: Path, name: str) -> ModelProto:
    model = load_model(path)
    signature = signature_of(model)
    if not can_follow(signature):
        raise DeckpilotError(f"{path} is not a pose model for the deck's camera; give one that is")
    if (PITCH in signature.states) == (name == "stateless"):
        has = "a" if name == "stateless" else "no"
        raise DeckpilotError(f"{path} has {has} pitch input; give --{name} another model")
    return model
