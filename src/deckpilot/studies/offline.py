"""The offline experiments of Cereda et al.: what pitch augmentation and a pitch input are worth."""

from pathlib import Path

from deckpilot.data.dataset import LABELS_FILE, Dataset
from deckpilot.errors import DeckpilotError
from deckpilot.files import FolderKind, adding_to_folder, claim_folder
from deckpilot.scene.takes import TakeOptions
from deckpilot.studies.offline_plan import PLANS, OfflinePlan
from deckpilot.studies.offline_report import PAGE_FILE, write_report
from deckpilot.studies.offline_runs import RUNS_FOLDER, Results, Study
from deckpilot.train.rendering import render_dataset

LABORATORY = TakeOptions(empty_share=0, distances=(1, 3.5), laboratory=True)
# Frames and seed. The sizes are the paper's; different seeds share no person and no room.
RENDERED_SETS = {"data": (7300, 1001), "test": (4700, 1002)}
_FOLDER = FolderKind(
    "offline study", f"{RUNS_FOLDER}/*/run.json", ('"format"',), (PAGE_FILE, "r2.csv", "pitch.csv")
)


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
    _check_sets(data, test)
    claim_folder(folder, _FOLDER)
    if data is None or test is None:
        data, test = (_rendered(folder, name, jobs) for name in ("data", "test"))
    study = Study(folder, data, test, plan)
    results = study.results(jobs)
    with adding_to_folder(folder, _FOLDER) as staging:
        write_report(study, results, staging)
    return results


def _check_sets(data: Path | None, test: Path | None) -> None:
    if data is None and test is None:
        return
    if data is None or test is None:
        raise DeckpilotError("give both --data and --test, or neither to have them rendered")
    if Dataset(data).folder.samefile(Dataset(test).folder):
        raise DeckpilotError(f"{test} is the training set too; give --test frames of other people")


def _rendered(folder: Path, name: str, jobs: int) -> Path:
    if not (folder / name / LABELS_FILE).exists():
        render_dataset(folder / name, *RENDERED_SETS[name], LABORATORY, jobs)
    return folder / name
