from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from commands import failure, run
from deckpilot.dronesim import outcomes
from deckpilot.errors import DeckpilotError
from deckpilot.graph.onnx.file import is_integer_model, load_onnx, signature_of
from deckpilot.graph.signature import PITCH, POSE
from deckpilot.studies.flights import runs as flights_runs
from deckpilot.studies.flights import study_flights
from deckpilot.studies.flights.models import trained_model
from deckpilot.studies.flights.plan import Plan
from deckpilot.studies.flights.report import write_report
from deckpilot.studies.flights.tables import differences_table, errors_table, grouped

SMALL = Plan(("perfect",), ("kneel",), subjects=1, runs=2)


def test_the_papers_part_is_60_flights_in_15_rooms():
    trials = Plan(("stateless", "stateful")).trials
    assert len({trial.name for trial in trials}) == 60
    assert len({trial.seed for trial in trials}) == 15


def test_the_command_writes_a_page_and_numbers(tmp_path):
    subset = "--only", "perfect", "--scenario", "kneel", "--scenario", "leave"
    printed = run(
        "study", "flights", "-o", tmp_path, *subset, "--subjects", 1, "--runs", 1, "--jobs", 2
    )
    flights, curves = (pd.read_csv(tmp_path / name) for name in ("flights.csv", "curves.csv"))
    assert printed.count("1/1") == 2
    assert list(flights.scenario) == ["kneel", "leave"]
    assert list(flights.held_s.round()) == [0, 5]
    kneeling = curves.query("scenario == 'kneel'")
    assert list(kneeling.distance_m.iloc[[0, -1]]) == pytest.approx([6, 1.3], abs=0.1)
    assert "data:image/png" in (tmp_path / "index.html").read_text()


def test_only_damaged_and_outdated_flights_are_flown_again(tmp_path, monkeypatch):
    first = study_flights(tmp_path, SMALL)
    flown, simulate = [], flights_runs.simulate
    monkeypatch.setattr(
        flights_runs, "simulate", lambda *a, **k: flown.append(a[2]) or simulate(*a, **k)
    )
    (tmp_path / "flights" / "perfect-kneel-0-1.json").write_text("{")
    assert study_flights(tmp_path, SMALL) == first
    assert flown == [1]
    monkeypatch.setattr(outcomes, "flight_sources", lambda: {"follower.c": "changed"})
    study_flights(tmp_path, SMALL)
    assert flown == [1, 0, 1]


def test_it_trains_and_quantises_its_own_model(tmp_path):
    model = load_onnx(trained_model(tmp_path, "stateful", frames=40, epochs=1, jobs=1))
    assert is_integer_model(model)
    assert (signature_of(model).states, signature_of(model).outputs) == ((PITCH,), POSE)


def test_the_papers_stateful_model_flies_without_training(tmp_path):
    [flight] = study_flights(tmp_path, Plan(("stateful",), ("kneel",), subjects=1, runs=1)).values()
    assert (flight["ended"], flight["reason"]) == ("landed", "the time is up")
    assert flight["closest_m"] > 0.7
    assert flight["distance_error_m"] < 0.25  # the median flight's is half of that
    assert flight["altitude_error_m"] < 0.08
    assert not (tmp_path / "models").exists()


def test_the_page_says_where_the_papers_difference_appears(tmp_path):
    def outcome(trial):
        """The stateless model ends too high before somebody who stands, and one flight is lost."""
        error = 0.01 * trial.run + 0.2 * trial.name.startswith("stateless-stand")
        curves = {"distance_m": 1.3, "height_above_head_m": error, "pitch_deg": 0}
        return {name: np.full(101, value) for name, value in curves.items()} | {
            "distance_error_m": None if trial.seed == 0 else 0.1,
            "altitude_error_m": error,
            "closest_m": 1.2,
            "held_s": 0,
            "ended": "landed",
            "reason": "",
        }

    results = {trial: outcome(trial) for trial in Plan(("stateless", "stateful")).trials}
    first = ["15/15", "0.10 (0.10 to 0.10)", "inf", "0.22 (0.21 to 0.23)", "0.24", "1.20", "0.0"]
    assert errors_table(results).rows[0] == ["stateless", "stand", *first]
    rows = differences_table(grouped(results), "stateless", "stateful").rows
    assert [row[-1] for row in rows] == ["neither", *["stateful"] * 2, *["neither"] * 4]
    write_report(tmp_path, results)
    assert "in: B; and not in: C, D." in (tmp_path / "index.html").read_text()


def test_a_users_own_flights_folder_is_not_taken_for_the_study(tmp_path):
    (tmp_path / "flights").mkdir()
    (tmp_path / "flights.csv").write_text("mine")
    with pytest.raises(DeckpilotError, match="already holds other files"):
        study_flights(tmp_path, SMALL)
    assert (tmp_path / "flights.csv").read_text() == "mine"


def test_a_users_own_report_is_not_taken_for_the_demo(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert "already holds other files" in failure("demo", "-o", tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"


def test_bad_input_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(DeckpilotError, match="default has a pitch input"):
        study_flights(tmp_path / "study", SMALL, stateless=Path("default"))
    with pytest.raises(DeckpilotError, match="paper-stateless has no pitch input"):
        study_flights(tmp_path / "study", SMALL, stateful=Path("paper-stateless"))
    tuning = "train", tmp_path, "-o", tmp_path / "run", "--from", "paper-stateful"
    assert "only as int8" in failure(*tuning)
    with pytest.raises(DeckpilotError, match="no 'sit'; use stand"):
        Plan(scenarios=("sit",))
    with pytest.raises(DeckpilotError, match="only `stand` and `kneel`"):
        Plan(("stateful",), ("walk",))
    assert not any(tmp_path.iterdir())
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(DeckpilotError, match="already holds other files"):
        study_flights(tmp_path, SMALL)
