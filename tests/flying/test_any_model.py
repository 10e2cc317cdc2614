"""Models that give no pose, rooms of one's own, and what is kept and shown of their flights."""

import shutil

import numpy as np
import onnx
import pandas as pd
import pytest
from PIL import Image

import deckpilot
import long_models
from commands import failure, run_json
from deckpilot import DeckpilotError, Land, Obstacle, Person, Poster, Room, Velocity, geometry
from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.world import World
from deckpilot.flying import many
from deckpilot.host.flight_log import frames_folder
from deckpilot.host.flight_log.entries import Result
from deckpilot.host.flight_log.overlay import overlay
from deckpilot.host.flight_log.reader import read_log
from deckpilot.host.flight_log.replay import Replay


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("models"), np.random.default_rng(0)

    def loaded(name, integer=True):
        onnx.save(getattr(long_models, name)(), folder / f"{name}.onnx")
        model = deckpilot.load(folder / f"{name}.onnx", input_scale=1 / 255)
        images = random.integers(0, 256, (8, *model.signature.image_shape), np.uint8)
        return model.quantize(images) if integer else model

    loaded.folder = folder
    return loaded


def watched(model, **options):
    seen = []

    def controller(now):
        seen.append(now)
        return Land() if len(seen) > 8 else None

    flight = deckpilot.rehearse(model, controller, frames=30, **options)
    assert (flight.ended, flight.reason) == ("landed", "the controller ended it")
    replay = Replay(read_log(flight.log))
    frames = {place[1]: replay.picture(*place).pixels for place in replay.pictures}
    now = next(now for now in seen if now.frame in frames)
    assert now.output == pytest.approx(model.run(frames[now.frame]).output, abs=1e-4)
    return flight, now, replay


@pytest.mark.parametrize(("name", "integer"), [("detector", True), ("classifier", False)])
def test_long_results_reach_the_controller_and_the_log(models, name, integer):
    model = models(name, integer)
    flight, now, replay = watched(model)
    assert list(now.outputs) == [output.name for output in model.signature.outputs]
    row = pd.read_csv(flight.log).query(f"kind == 'arrays' and frame == {now.frame}")
    saved = np.load(frames_folder(flight.log) / f"{int(row.file.item()):06d}.npz")
    assert np.array_equal(saved["outputs"], now.output)
    drawn = overlay(replay.result(now.frame), (162, 162))
    if name == "detector":
        assert [one.shape for one in now.maps] == [(7, 16, 16), (18, 8, 8)]
        assert now.maps[1].ravel() == pytest.approx(now.output[7 * 256 :], abs=1e-5)
        assert np.array_equal(drawn.shading[5::10, 5::10, 3] > 0, now.maps[0].argmax(0) > 0)
    else:
        assert drawn.caption.startswith(now.names[now.output.argmax()][-24:])


def test_a_dense_models_flash_image_flies(models, tmp_path, monkeypatch):
    model, seen = models("detector"), []
    # The chip is slow to simulate, so this ends at the first wish of the take-off.
    monkeypatch.setattr("deckpilot.dronesim.flight._SETTLING_SECONDS", 0.1)

    class Brief:
        def prepare(self, now):
            seen.append(now)
            raise StopIteration

        __call__ = prepare

    flight = deckpilot.rehearse(model.build(tmp_path / "build"), Brief, firmware=True, frames=0)
    assert (flight.ended, flight.reason) == ("landed", "the controller raised StopIteration")
    assert [one.shape for one in seen[0].maps] == [(7, 16, 16), (18, 8, 8)]
    assert seen[0].output[: 7 * 256].reshape(7, -1).sum(axis=0) == pytest.approx(1, abs=1e-4)


def test_the_command_line_refuses_what_does_not_suit(models):
    models("classifier", False)
    model = models.folder / "classifier.onnx"
    assert "--input-scale" in failure("fly", model, "--sim", "--controller", "hover")
    scaled = "fly", model, "--sim", "--input-scale", "1/255"
    assert "--controller hover" in failure(*scaled)
    assert "1000 outputs" in failure(*scaled, "--controller", "avoid")


def test_the_real_dronet_steers_in_the_bend(shared, tmp_path):
    model = shared / "data/dronet/dronet_v2_himax.onnx"
    options = "--input-scale", "1/255", "--view", "middle", "--duration", 2, "--log", tmp_path / "a"
    result = run_json("fly", model, "--sim", "--controller", "avoid", *options)
    assert (result["ended"], result["distance_error_m"]) == ("landed", None)
    flight = read_log(tmp_path / "a")
    assert set(flight.named["value"]) == {"steering", "collision"}
    assert Replay(flight).picture(*Replay(flight).pictures[0]).pixels.shape == (244, 324)


def test_a_room_is_as_it_was_laid_out():
    walker = Person([(3, -1), (3, 1), (2, 1)], speed=1, start=0.5, stature=1.2)
    room = Room(front=4, left=1.5, back=0.6, obstacles=[Obstacle(1.5, 0, 0.4)], people=[walker])
    flight = deckpilot.rehearse(None, lambda _: Velocity(0.25), scenario=room, frames=0)
    assert flight.ended == "collided"
    assert flight.farthest_m == pytest.approx(1.3 - 0.07, abs=0.03)
    assert flight.trajectory.head[[0, -1], :3] == pytest.approx(
        np.array([(3, -1, 1.1), (2, 1, 1.1)]), abs=0.06
    )
    assert "collided" in run_json("report", flight.log)["ended"]


@pytest.mark.parametrize("wall", ["front", "left"])
def test_a_poster_hangs_upright_where_it_was_put(tmp_path, wall):
    pixels = np.full((50, 100), 255, np.uint8)
    pixels[:25, :50] = 0
    Image.fromarray(pixels).save(tmp_path / "poster.png")
    poster = Poster(tmp_path / "poster.png", wall, width=1.6, along=0.3, above_floor=0.7)
    drone = Crazyflie(0)
    drone.airframe.state = drone.true._replace(yaw=np.pi / 2 * (wall == "left"))
    frame = World(drone, Room(front=2.08, left=2.08, posters=[poster]), 0).frame(0)
    middle = 0.3 if wall == "front" else -0.3
    corners = [(2, middle + left, 0.68 + up) for up in (0.2, -0.2) for left in (0.4, -0.4)]
    rows, columns = np.array(geometry.project(corners, 0, 0), int) + 1
    dark, *light = frame[rows, columns]
    assert min(light) > 1.5 * dark


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Room(front=np.nan), "front is nan"),
        (lambda: Room(people=[(1, 2)]), "list of at most 20 Person"),
        (lambda: Room(people=[Person([(9, 0)])]), "outside the room"),
        (lambda: Person([1, 2, 3]), "path is"),
        (lambda: Poster("a.png", "roof"), "no wall"),
        (lambda: Room(posters=[Poster("missing.png")]), "missing.png"),
        (lambda: Room(obstacles=[Obstacle(0, 0)]), "where the drone takes off"),
    ],
)
def test_impossible_rooms(make, words):
    with pytest.raises(DeckpilotError, match=words):
        deckpilot.rehearse(None, "hover", scenario=make())


def test_seeds_in_parallel_are_the_flights_that_they_are_alone(tmp_path):
    calls = []

    def counting(now):  # a closure, which each flight must get afresh
        calls.append(now)
        return Velocity(0.3) if len(calls) < 30 else Land()

    options = {"scenario": "seated", "frames": 0}
    all_three = deckpilot.rehearse_many(
        None, counting, tmp_path, seeds=[4, 5, 6], jobs=2, **options
    )
    alone = deckpilot.rehearse(None, counting, seed=6, scenario="seated", frames=2)
    assert all_three.table[2] == {"seed": 6, **alone.summary(), "log": tmp_path / "seed-6.csv"}
    table = pd.read_csv(tmp_path / "flights.csv")
    assert (list(table.seed), table.farthest_m.nunique()) == ([4, 5, 6], 3)
    assert all_three.page.read_text().count("<tr>") == 2 + 4

    page = alone.report(tmp_path / "alone.html").read_text()
    assert ("<h2>Frames" in page, "dashed lines are the truth" in page) == (True, True)
    shutil.rmtree(frames_folder(alone.log))
    compared = run_json("report", alone.log, tmp_path / "seed-4.csv", "-o", tmp_path / "both.html")
    assert [one["ended"] for one in compared["flights"]] == ["landed: the controller ended it"] * 2
    assert {type(entry).__name__ for entry in Replay(read_log(alone.log)).entries()} == {
        "Row",
        "Result",
    }


def test_seeds_are_flown_again_unless_they_are_to_be_resumed(tmp_path, monkeypatch):
    flown, rehearsed = [], many.rehearsed
    monkeypatch.setattr(many, "rehearsed", lambda *a, **k: flown.append(a[2]) or rehearsed(*a, **k))
    monkeypatch.setattr("deckpilot.host.flight_log.report.compare_flights", lambda *_: None)

    def table(seeds, **more):
        options = {"scenario": "empty", "duration": 0.1, "frames": 0, "jobs": 1} | more
        return deckpilot.rehearse_many(None, "hover", tmp_path, seeds=seeds, **options).table

    first = table(1, resume=True)
    assert table(2, resume=True)[:1] == first
    assert table(1, resume=True, lab=True)[0]["log"] == first[0]["log"]
    assert len(list(first[0]["log"].parent.glob("*.csv"))) == 2
    table(1, lab=True)
    assert flown == [0, 1, 0, 0]


def test_resuming_notices_a_new_poster_and_a_lost_log_and_spares_other_files(tmp_path, monkeypatch):
    flown, rehearsed = [], many.rehearsed
    monkeypatch.setattr(many, "rehearsed", lambda *a, **k: flown.append(a[2]) or rehearsed(*a, **k))
    monkeypatch.setattr("deckpilot.host.flight_log.report.compare_flights", lambda *_: None)

    def log_with(shade):
        Image.new("L", (8, 8), shade).save(tmp_path / "poster.png")
        room, folder = Room(posters=[Poster(tmp_path / "poster.png")]), tmp_path / "runs"
        options = {"seeds": 1, "duration": 0.1, "frames": 0, "jobs": 1, "resume": True}
        [row] = deckpilot.rehearse_many(None, "hover", folder, scenario=room, **options).table
        return row["log"]

    log = log_with(0)
    assert (log_with(0), len(flown)) == (log, 1)
    frames_folder(log).mkdir()
    for name in ("000000.png", "mine.txt"):
        (frames_folder(log) / name).touch()
    assert (log_with(255), len(flown)) == (log, 2)
    assert [path.name for path in log.parent.glob("**/*-frames/*")] == ["mine.txt"]
    log.unlink()
    assert (log_with(255).exists(), len(flown)) == (True, 3)


@pytest.mark.parametrize(
    ("controller", "options", "cause"),
    [
        ("hover", {"faults": [deckpilot.Failure.WIFI_STALL]}, "faults as a list"),
        ("hover", {"view": "whole"}, "no setting 'view'"),
        ("avoid", {}, "has 5 outputs"),
    ],
)
def test_a_rehearsal_that_cannot_be_is_refused(controller, options, cause):
    with pytest.raises(DeckpilotError, match=cause):
        deckpilot.rehearse(None, controller, **options)


def test_the_head_is_drawn_where_the_camera_sees_it():
    head = overlay(Result(0, 0, 0.1, 0, 20, (2, 0.5, 0, 0, 1), {}), (162, 162)).head
    centre = head.left + head.width / 2, head.top + head.height / 2
    assert centre == pytest.approx((81 - 87.5 / 4, 81 - 8.78), abs=0.2)
