import math
from pathlib import Path
from unittest.mock import patch

import pytest

from commands import run_json
from deckpilot.studies.offline.plan import STATEFUL


def test_flights(tmp_path):
    subset = "--only", "perfect", "--scenario", "stand", "--subjects", 1, "--runs", 1
    result = run_json("study", "flights", "-o", tmp_path, *subset)
    (flight,) = result["flights"]
    assert Path(result["page"]).is_file()
    assert (flight["contender"], flight["scenario"]) == ("perfect", "stand")
    assert flight["distance_error_m"] == pytest.approx(0, abs=0.2)


def test_offline_scores_that_are_unknown_are_null(tmp_path):
    results = {STATEFUL: [{"plain": [0.5, math.nan]}]}
    with patch("deckpilot.studies.offline.study_offline", return_value=results):
        result = run_json("study", "offline", "-o", tmp_path)
    assert result["r2"] == {"stateful": [{"plain": [0.5, None]}]}
