import io
import json
import math
from dataclasses import replace

import numpy as np
import pytest

from commands import _exit, run_json
from deckpilot.cli import doctor as command
from deckpilot.errors import DeckpilotError
from deckpilot.firmware.messages import Flag, Prediction, Stage, Trait
from deckpilot.host import doctor
from deckpilot.host.doctor import survey
from deckpilot.host.doctor.by_hand import tilt_check, trim_check, true_elevation
from deckpilot.host.links import Links
from live_sim import listening, simulator


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(doctor, "_SURVEY_SECONDS", 0.5)


def by_name(checks):
    return {check["name"]: check for check in checks}


def prediction(pose=(2, 0, 0), presence=1, pitch=0.0):
    outputs = np.array([*pose, 0, presence], "<f4").tobytes()
    return Prediction(0, 0, 0, 0, 0, 0, pitch, 0, 32, 0, outputs)


def test_a_sound_drone_passes_and_stays_on_the_ground():
    with simulator() as sim:
        report = run_json("doctor", "--uri", sim.uri, "--deck", sim.deck_address)
        assert sim.drone.airframe.thrust == 0
    checks = by_name(report["checks"])
    assert report["ok"]
    assert {"drone link", "deck link", "exposure", "latency", "battery"} <= checks.keys()
    assert checks["versions"]["finding"] == "firmware simulated, protocol 12"


def test_each_fault_comes_with_a_remedy():
    with simulator(positioning=False, volts=3.4) as sim, Links(sim.uri, None) as links:
        sim.drone.emergency_stop()
        sim.deck.traits = Trait.POSE
        status = sim.deck._status
        sim.deck._status = lambda: type(s := status())(
            **vars(s) | {"brightness": 5, "stages": int(~Stage.SELF_TEST)}
        )
        checks = {check.name: check for check in doctor.examine(links, "ab" * 8).checks}
    for name, verdict, remedy in [
        ("position", "failed", "Flow deck"),
        ("battery", "failed", "charge"),
        ("supervisor", "failed", "off and on"),
        ("build", "failed", "deckpilot flash"),
        ("bring-up", "failed", "flash again"),
        ("model", "warning", "--blind-seconds"),
        ("exposure", "warning", "add light"),
    ]:
        assert checks[name].verdict == verdict
        assert remedy in checks[name].remedy


@pytest.mark.parametrize(
    ("spoilt", "finding"),
    [
        (replace(prediction(), flags=Flag.REPEATED_FRAME), "frozen"),
        (prediction((math.nan, 0, 0)), "not numbers"),
    ],
)
def test_useless_predictions_fail(spoilt, finding):
    check = doctor._predictions_check(survey.Survey(1.0, predictions=[spoilt] * 30), None)
    assert check.verdict == "failed"
    assert finding in check.finding


def test_a_silent_deck_does_not_hide_the_drone(monkeypatch):
    monkeypatch.setattr(survey, "_PATIENCE_SECONDS", 0)
    with simulator() as sim, listening() as (_, silent):
        message, output = _exit(["doctor", "--uri", sim.uri, "--deck", silent, "--json"])
    assert "the deck does not answer" in message
    assert by_name(json.loads(output)["checks"])["battery"]["verdict"] == "ok"


def test_a_missing_drone_does_not_hide_the_deck():
    with simulator() as sim:
        with listening() as (_, closed):
            pass
        message, output = _exit(["doctor", "--uri", closed, "--deck", sim.deck_address, "--json"])
    assert f"{closed}: no connection" in message
    assert by_name(json.loads(output)["checks"])["bring-up"]["verdict"] == "ok"


def test_the_tilt_reaches_the_deck_with_its_sign(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("\n"))
    with simulator() as sim:
        airframe = sim.drone.airframe
        airframe.step = lambda *_: setattr(airframe, "state", airframe.state._replace(pitch=0.35))
        tilt = run_json("doctor", "--uri", sim.uri, "--tilt")["checks"][-1]
    assert (tilt["name"], tilt["verdict"]) == ("tilt", "ok")


@pytest.mark.parametrize("is_old_image", [False, True])
def test_an_image_that_drives_the_lighthouse_wire_fails(is_old_image):
    with simulator(lighthouse=True) as sim, Links(sim.uri, None) as links:
        sim.deck.names = [] if is_old_image else sim.deck.names
        checks = {check.name: check.verdict for check in doctor.examine(links).checks}
    assert (checks["position"], checks["lighthouse"]) == ("ok", "failed" if is_old_image else "ok")


def test_a_flow_deck_on_a_plain_floor_passes_and_a_brushless_needs_more_charge():
    with (
        simulator(plain_floor=True, auto_arm=False, volts=3.8) as sim,
        Links(sim.uri, None) as links,
    ):
        sim.drone.estimator.step(sim.drone.true, True, 5)
        checks = {check.name: check for check in doctor.examine(links).checks}
    assert checks["position"].verdict == "ok"
    assert "3.85 V" in checks["battery"].remedy


def test_a_wrong_or_missing_tilt_fails():
    assert "sign is wrong" in tilt_check([prediction(pitch=-0.3)]).remedy
    assert "further" in tilt_check([prediction(pitch=0.01)]).remedy
    assert tilt_check([]).verdict == "failed"


def test_the_trim_is_how_the_camera_is_mounted():
    # Looking 3 degrees down and 2 left, it sees a level head above its axis and to the right.
    seen = 2, -2 * math.tan(math.radians(2)), 2 * math.tan(math.radians(3))
    check = trim_check([prediction(seen)] * 20, true_elevation(2, 0))
    assert (check.verdict, check.finding) == ("ok", "--trim-pitch 3.0 --trim-yaw 2.0")
    assert "pitch 0.0" in trim_check([prediction((2, 0, 0.5))] * 20, true_elevation(2, 0.5)).finding
    assert trim_check([prediction(presence=0)] * 20, 0).finding == "nobody was seen"
    with pytest.raises(DeckpilotError, match="give metres"):
        true_elevation(200, 30)


def test_metres_as_people_type_them(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("two\n1,5 m\n"))
    assert command._metres("How far?") == 1.5
