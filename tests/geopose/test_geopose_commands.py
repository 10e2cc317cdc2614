import shutil
import tarfile
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image

from commands import failure, run, run_json
from deckpilot.geopose.catalogue import read_catalogue
from deckpilot.geopose.recipes import PRESETS

TINY = "--width", 0.01, "--crop", 64, "--epochs", 1, "--batch-size", 4


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("geopose")
    run("geopose", "render", "-o", folder / "data", "--places", 12, "--views", 1, "--side", 128)
    return folder


def study(folder):
    fast = PRESETS["fast"]
    stage = replace(fast.pose, crops_per_image=2)
    brief = replace(fast, autoencoder=stage, heights=stage, pose=stage)
    with patch.dict(PRESETS, fast=brief), patch("deckpilot.geopose.measures._RESAMPLES", 10):
        return run_json("geopose", "study", "--data", folder / "data", "-o", folder / "out", *TINY)


@pytest.fixture(scope="module")
def results(folder):
    return study(folder)


@pytest.fixture
def model(folder, results):
    return folder / "out/run"


def test_the_study_writes_its_tables_and_figures(folder, results):
    page = (folder / "out/report.html").read_text("utf-8")
    assert (page.count("<table>"), page.count("<img")) == (3, 4)
    assert "synthetic" in page
    assert f"{results['test']['heights']['r2']:.3f}" in page
    assert set(results["trials"]) == {"rgb", "heights", "both", "turned", "metadata"}


def test_a_repeated_study_trains_only_what_is_missing(folder, model, results):
    shutil.rmtree(model / "pose-rgb")
    written = (model / "heights/resume.pt").stat().st_mtime_ns
    with patch("deckpilot.geopose.study.write_study_page"):
        assert study(folder) == results
    assert (model / "heights/resume.pt").stat().st_mtime_ns == written


def test_predictions_are_a_submission_that_scores(folder, model, tmp_path):
    poses = run_json("geopose", "predict", model, folder / "data", "-o", tmp_path)
    with tarfile.open(tmp_path / "submission.tar.gz") as archive:
        labels = {p.name for p in (folder / "data").glob("*_*") if p.suffix != ".j2k"}
        assert set(archive.getnames()) == labels
    assert len(poses) == len(list(tmp_path.glob("*_RECT.png"))) == 12
    result = run_json("geopose", "score", tmp_path, folder / "data")
    assert (len(result["cities"]), result["warnings"]) == (4, [])


def test_filling_changes_only_the_holes(folder, model, tmp_path):
    view = next(v for v in read_catalogue(folder / "data") if np.isnan(v.heights()).any())
    run("geopose", "predict", model, view.image, "-o", tmp_path, "--fill")
    measured, whole = view.heights(), replace(view, image=tmp_path / view.image.name).heights()
    known = np.isfinite(measured)
    assert np.isfinite(whole).all()
    assert np.array_equal(whole[known], measured[known])


def test_the_paper_preset_shrinks_images_but_answers_at_their_size(folder, tmp_path):
    paper = "--preset", "paper", "--reduction", 2
    run("geopose", "train", folder / "data", "-o", tmp_path / "run", *paper, *TINY)
    Image.new("RGB", (151, 37)).save(tmp_path / "odd.png")
    run("geopose", "predict", tmp_path / "run", tmp_path / "odd.png", "-o", tmp_path / "out")
    with Image.open(tmp_path / "out/odd_AGL.tif") as heights:
        assert (heights.size, heights.mode) == ((151, 37), "I;16")


def test_a_corrupt_image_leaves_no_output(folder, model, tmp_path):
    good = next((folder / "data").glob("*.j2k"))
    (tmp_path / "cut.j2k").write_bytes(good.read_bytes()[:3000])
    message = failure("geopose", "predict", model, good, tmp_path / "cut.j2k", "-o", tmp_path / "o")
    assert "cut.j2k: it is damaged" in message
    assert [path.name for path in tmp_path.iterdir()] == ["cut.j2k"]


def test_a_damaged_model_is_named(folder, tmp_path):
    (tmp_path / "heights").mkdir()
    (tmp_path / "heights/model.pt").write_text("not a model")
    message = failure("geopose", "predict", tmp_path, folder / "data", "-o", tmp_path / "out")
    assert "model.pt: it is damaged" in message


def test_rendering_never_mixes_with_other_files(folder):
    assert "already holds files" in failure("geopose", "render", "-o", folder / "data")
