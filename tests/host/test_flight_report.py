import csv
import math
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from commands import failure, run_json
from deckpilot.errors import DeckpilotError
from deckpilot.host.flight_log import FlightLog
from deckpilot.host.flight_log.reader import read_log
from deckpilot.host.flight_log.report import summarise


def write_log(path):
    with FlightLog(path) as log:
        log.event(0.5, "following: <script>, seen")
        for t in np.arange(0, 2.01, 0.25).tolist():
            log.record(t, "state", t / 2, 0.0, 1.5, 0.0, 0.1, 0.0, 4 - t / 10)
            log.record(t, "prediction", 1, math.nan, math.inf, 0.0, 0.0, 0.9, 32, 0.02, 0, 1, 0, 0)
            log.record(t, "person", 4.0, 4.0, 1.6, 0.0)
        log.event(1.5, "landing: the time is up")
        log.event(2.5, "ended landed: the time is up, as asked")
    return path


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "flight.csv")


def test_page_and_figures(log):
    result = run_json("report", log)
    assert result == {
        "ended": "landed: the time is up, as asked",
        "seconds": 2.5,
        "following_s": 1.0,
        "closest_m": 5.0,
        "predictions": 9,
        "used_predictions": 9,
        "median_age_ms": 20.0,
        "lowest_battery_v": 3.8,
        "page": str(log.with_suffix(".html")),
    }
    page = log.with_suffix(".html").read_text()
    assert page.count("<img") == 4
    assert "&lt;script&gt;" in page


def test_a_file_name_that_is_not_utf_8(tmp_path):
    log = write_log(tmp_path / os.fsdecode(b"m\xe4rz.csv"))
    assert run_json("report", log)["predictions"] == 9
    assert "Flight m?rz" in log.with_suffix(".html").read_text()


def test_a_log_with_no_flight(tmp_path):
    with FlightLog(tmp_path / "refused.csv") as log:
        pass
    assert run_json("report", log.path)["ended"] is None


def test_every_cut_of_the_last_line(log):
    text = log.read_text()
    for end in range(text.rindex("\n", 0, -1) + 1, len(text) - 1):
        log.write_text(text[:end])
        summary = summarise(read_log(log))
        assert (summary.ended, summary.predictions) == (None, 9)


def test_saved_by_a_spreadsheet(log):
    expected = summarise(read_log(log))
    rows = [[c.replace(".", ",") for c in row] for row in csv.reader(log.read_text().splitlines())]
    with log.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    log.write_bytes(log.read_bytes().rstrip())
    assert summarise(read_log(log)) == expected


def test_refusals(log):
    assert ".html" in failure("report", log, "-o", log)
    log.write_text(log.read_text().replace("flight log 2", "flight log 3").replace("x_m", "new"))
    assert "upgrade" in failure("report", log)
    assert not log.with_suffix(".html").exists()


@settings(max_examples=60)
@given(st.integers(0, 1500), st.integers(0, 300), st.text(',;"\n-e.09nax', max_size=8))
def test_damage_is_read_or_refused(tmp_path_factory, start, length, text):
    log = write_log(tmp_path_factory.getbasetemp() / "damaged-flight.csv")
    sound = log.read_text()
    log.write_text(sound[:start] + text + sound[start + length :])
    try:
        assert summarise(read_log(log)).predictions <= 9
    except DeckpilotError as error:
        assert log.name in str(error)  # noqa: PT017
