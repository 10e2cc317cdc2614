from itertools import permutations

import numpy as np
import pytest
from geopose_cases import write_case, write_labels

from commands import failure, run, run_json

# What utilities/evaluate.py of pubgeo/monocular-geocentric-pose prints for the same folders.
OFFICIAL = {
    "plain": 0.8218363355702768,
    "metres": 0.8780566690579428,
    "poor": -7.619190717693147,
    "missing": 0.6517166171971746,
    "nan-label": 0.6601608709265934,
    "predicted-gaps": 0.8881885320303569,
}


@pytest.mark.parametrize("case", OFFICIAL)
def test_the_score_is_the_official_one(tmp_path, case):
    unit = ("--unit", "m") if case == "metres" else ()
    result = run_json("geopose", "score", *write_case(tmp_path, case), *unit)
    assert result["score"] == pytest.approx(OFFICIAL[case], abs=1e-6)
    assert bool(result["warnings"]) == (case in ("missing", "nan-label", "predicted-gaps"))


def test_a_missing_prediction_is_named(tmp_path, capsys):
    assert "0.6517" in run("geopose", "score", *write_case(tmp_path, "missing"))
    assert "JAX_aaaaaa_AGL.tif is missing, so JAX scores 0" in capsys.readouterr().err


def test_an_unclear_unit_is_asked_for(tmp_path):
    assert "--unit cm or --unit m" in failure("geopose", "score", *write_case(tmp_path, "metres"))


def test_the_wrong_unit_is_noticed(tmp_path):
    message = failure("geopose", "score", *write_case(tmp_path, "metres"), "--unit", "cm")
    assert "px/cm is not plausible" in message


def test_a_submission_scores_against_truth_in_metres(tmp_path):
    centimetres = np.arange(400, dtype=np.uint16).reshape(20, 20)
    write_labels(tmp_path / "pred", "JAX_163_010", centimetres, 0.01, 2)
    write_labels(tmp_path / "truth", "JAX_163_010", centimetres / np.float32(100), 1, 2)
    result = run_json("geopose", "score", tmp_path / "pred", tmp_path / "truth")
    assert result["score"] == pytest.approx(1)


def test_a_prediction_of_another_size_is_named(tmp_path):
    predictions, truth = write_case(tmp_path, "plain")
    write_labels(predictions, "ATL_aaaaaa", np.zeros((8, 9), np.uint16), 0.01, 0)
    assert "ATL_aaaaaa_AGL.tif is 9x8 but" in failure("geopose", "score", predictions, truth)


KINDS = {"challenge": (np.uint16, 100), "cm": (np.float32, 100), "m": (np.float32, 1)}


@pytest.mark.parametrize("tallest", [5, 60])
@pytest.mark.parametrize(("predicted", "true"), list(permutations(KINDS, 2)))
def test_each_side_may_have_its_own_unit(tmp_path, predicted, true, tallest):
    for part, kind in (("pred", predicted), ("truth", true)):
        dtype, per_metre = KINDS[kind]
        heights = (np.tri(8) * tallest * per_metre).astype(dtype)
        write_labels(tmp_path / part, "ARG_a", heights, 0.2 / per_metre, 1)
    command = "geopose", "score", tmp_path / "pred", tmp_path / "truth"
    assert "--unit" in failure(*command)
    options = "--unit", predicted if true == "challenge" else true
    if "challenge" not in (predicted, true):
        assert "--pred-unit" in failure(*command, "--unit", "m")
        options = "--pred-unit", predicted, "--truth-unit", true
    assert run_json(*command, *options)["score"] == pytest.approx(1)
