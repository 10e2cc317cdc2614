import os
import shutil
import tarfile
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import rasterio
from geopose_cases import write_labels, write_raster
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


def brief_recipe():
    fast = PRESETS["fast"]
    stage = replace(fast.pose, crops_per_image=2)
    return replace(fast, autoencoder=stage, heights=stage, pose=stage)


def study(folder):
    brief = brief_recipe()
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


def test_a_second_batch_joins_the_first_in_the_submission(folder, model, tmp_path):
    images = sorted((folder / "data").glob("*.j2k"))
    run("geopose", "predict", model, *images[:2], "-o", tmp_path)
    next(tmp_path.glob("*_AGL.tif")).unlink()
    (tmp_path / "mine_AGL.tif").write_text("mine")
    run("geopose", "predict", model, images[2], "-o", tmp_path)
    run("geopose", "predict", model, images[2], "-o", tmp_path)
    with tarfile.open(tmp_path / "submission.tar.gz") as archive:
        kinds = "AGL.tif", "VFLOW.json"
        names = [image.name.replace("RGB.j2k", kind) for image in images[:3] for kind in kinds]
        assert sorted(archive.getnames()) == names
    assert not (tmp_path / "kept").exists()


def test_another_image_of_the_same_name_loses_no_prediction(model, tmp_path):
    labels = []
    for colour in ("red", "blue"):
        Image.new("RGB", (64, 64), colour).save(tmp_path / "a.png")
        run("geopose", "predict", model, tmp_path / "a.png", "-o", tmp_path / "out")
        labels.append((tmp_path / "out/a_VFLOW.json").read_text())
    assert (tmp_path / "out/kept/1/a_VFLOW.json").read_text() == labels[0] != labels[1]


def test_an_11_bit_geotiff_predicts_as_its_8_bit_picture_on_the_same_map(folder, model, tmp_path):
    image, place = min((folder / "data").glob("*.j2k")), rasterio.Affine(1, 0, 5, 0, -1, 7)
    deep = np.rint(np.asarray(Image.open(image)) / 255 * 2047).astype(np.uint16)
    write_raster(tmp_path / "a.tif", deep, crs="EPSG:32617", transform=place)
    poses = run_json("geopose", "predict", model, image, tmp_path / "a.tif", "-o", tmp_path / "out")
    assert poses[0] | {"input": ""} == poses[1] | {"input": ""}
    with rasterio.open(tmp_path / "out/a_AGL.tif") as heights:
        assert (heights.crs, heights.transform, heights.nodata) == ("EPSG:32617", place, 65535)


@pytest.mark.parametrize("ending", ["RGB.j2k", "AGL.tif", "VFLOW.json"])
def test_corrected_data_does_not_pass_for_trained(folder, model, tmp_path, ending):
    shutil.copytree(folder / "data", tmp_path / "data")
    first, second = sorted((tmp_path / "data").glob(f"*{ending}"))[:2]
    times = first.stat().st_atime_ns, first.stat().st_mtime_ns
    shutil.copyfile(second, first)
    os.utime(first, ns=times)
    with patch.dict(PRESETS, fast=brief_recipe()):
        assert "on other" in failure("geopose", "train", tmp_path / "data", "-o", model, *TINY)
        assert not run_json("geopose", "train", folder / "data", "-o", model, *TINY)["trained"]


@pytest.mark.parametrize("command", [("train",), ("study", "--data")])
@pytest.mark.parametrize("named", [True, False])
def test_too_few_places_leave_no_folder(tmp_path, command, named):
    for index in range(3):
        write_labels(tmp_path / "data", f"ARG_{index}", np.tri(64, dtype=np.uint16) * 900, 0.01, 1)
        Image.new("RGB", (64, 64)).save(tmp_path / f"data/ARG_{index}_RGB.png")
    if named:
        (tmp_path / "data/metadata.csv").write_text("id,gsd,place\n0,1,Park\n1,1,park\n2,1,Zoo\n")
    arguments = *command, tmp_path / "data", "-o", tmp_path / "new/run", *TINY
    assert "too few places" in failure("geopose", *arguments)
    assert not (tmp_path / "new").exists()
