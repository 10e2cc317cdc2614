"""The offline experiments of Cereda et al.: what pitch augmentation and a pitch input are worth."""

from dataclasses import asdict
from pathlib import Path

from deckpilot.data.dataset import LABELS_FILE, Dataset
from deckpilot.data.labels import read_description
from deckpilot.errors import DeckpilotError
from deckpilot.files import FolderKind, adding_to_folder, claim_folder
from deckpilot.report.page import PAGE_FILE
from deckpilot.studies.offline.plan import DATA, PLANS, RENDERED_SETS, STRANGERS, TEST, OfflinePlan
from deckpilot.studies.offline.report import write_report
from deckpilot.studies.offline.runs import RUNS_FOLDER, Results, Study
from deckpilot.studies.offline.task import PROTOCOL
from deckpilot.train.rendering import write_rendered
from deckpilot.train.runs import SETTINGS_FILE, recorded_settings

_RUN_FILES = f"{RUNS_FOLDER}/*/{SETTINGS_FILE}"
_FOLDER = FolderKind("offline study", _RUN_FILES, ('"format"',), (PAGE_FILE, "r2.csv", "pitch.csv"))


def study_offline(
    folder: Path,
    plan: OfflinePlan = PLANS["fast"],
    *,
    data: Path | None = None,
    test: Path | None = None,
    jobs: int = 1,
) -> Results:
    """Run or resume the study in `folder`, and write its page and CSV files there.

    Without `data` and `test`, both are rendered. With more than one job, call this under
    `if __name__ == "__main__":`, as for any pool of processes.
    """
    sets = _given_sets(data, test)
    contenders = plan.contenders(rendered=not sets)
    if any(
        recorded_settings(f.parent).get("protocol") != PROTOCOL for f in folder.glob(_RUN_FILES)
    ):
        raise _of_another_protocol(folder)
    claim_folder(folder, _FOLDER)
    names = DATA, TEST, STRANGERS, *(contender.data for contender in contenders)
    study = Study(folder, sets or {name: _rendered(folder, name, jobs) for name in names}, plan)
    results = study.results(jobs)
    with adding_to_folder(folder, _FOLDER) as staging:
        write_report(study, results, staging)
    return results


def _given_sets(data: Path | None, test: Path | None) -> dict[str, Path]:
    if data is None and test is None:
        return {}
    if data is None or test is None:
        raise DeckpilotError("give both --data and --test, or neither to have them rendered")
    if Dataset(data).folder.samefile(Dataset(test).folder):
        raise DeckpilotError(f"{test} is the training set too; give --test frames of other people")
    return {DATA: data, TEST: test}


def _rendered(folder: Path, name: str, jobs: int) -> Path:
    sessions = RENDERED_SETS[name]
    recipe = {"command": "study offline"} | asdict(sessions)
    if not (folder / name / LABELS_FILE).exists():
        write_rendered(folder / name, sessions.frames, sessions.render, recipe, jobs)
    if read_description(folder / name)["recipe"] != recipe:
        raise _of_another_protocol(folder)
    return folder / name


def _of_another_protocol(folder: Path) -> DeckpilotError:
    return DeckpilotError(
        f"{folder} holds a study by another version's protocol, which this one cannot continue; "
        "its page, tables and models stay as they are, so give a new folder"
    )
