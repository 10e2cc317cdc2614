"""`deckpilot.fly`, `deckpilot.Deck`, the live view and the tutorial, in real time."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from itertools import islice
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
import pytest

import deckpilot
from commands import failure, run
from deckpilot.dronesim.planner import PlanState
from deckpilot.host.flight_log.entries import Picture, Result, Row
from deckpilot.live import LiveView
from live_sim import relayed, simulator, until

ROOT = Path(__file__).parents[2]


def test_the_tutorial_as_printed(shared, tmp_path, monkeypatch, capsys):
    text = (ROOT / "docs/tutorial.md").read_text()
    check, greet, rehearse, sim, fly = re.findall(r"```\w+\n(.*?)```", text, re.DOTALL)
    assert len(greet.splitlines()) <= 10
    shutil.copy(shared / "data/tflite/vww_96_int8.tflite", tmp_path / "person.tflite")
    (tmp_path / "greet.py").write_text(greet)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    command = [sys.executable, "-m", *shlex.split(sim.replace("5001", "0"))]  # any free port
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            run(*shlex.split(check)[1:])
            exec(rehearse, rehearsal := {})
            port = re.search(r"127.0.0.1:(\d+)", server.stdout.readline())[1]
            exec(fly.replace("5001", port), real := {})
        finally:
            server.kill()
    for flight, page in (rehearsal["flight"], "rehearsal.html"), (real["flight"], "flight.html"):
        assert (flight.ended, flight.reason) == ("landed", "the controller ended it: done")
        assert "<h2>Frames" in Path(page).read_text()
        log = pd.read_csv(flight.log)
        assert log.query("name == 'height'").value.max() > 0.5  # it saw the person
        assert log.query("kind == 'truth' or kind == 'state'").yaw_deg.iloc[-1] > 80


HOSTILE = """
import deckpilot, os, re, sys, threading

def controller(now):
    print("holding the lock", flush=True)
    re.match("(a+)+$", "a" * 99 + "!")  # for ever, and no other thread runs meanwhile

deckpilot.fly("default", controller, uri=sys.argv[1], log=sys.argv[2], height=0.5)
"""


def test_a_controller_that_freezes_and_then_loses_its_process_cannot_drop_the_drone(tmp_path):
    log = tmp_path / "flight.csv"
    with simulator() as sim:
        command = [sys.executable, "-c", HOSTILE, sim.uri, log]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as user:
            try:
                assert user.stdout.readline() == "holding the lock\n"
                then = sim.drone.time
                until(lambda: sim.drone.time > then + 1)
                assert sim.drone.true.position[2] > 0.4
            finally:
                user.kill()
        until(lambda: "ended landed: asked to stop" in log.read_text() and not sim.pilot)
        assert (sim.drone.airframe.on_ground, sim.drone.planner.plan) == (True, PlanState.IDLE)
        assert sim.drone.airframe.hardest_impact < 0.6


def test_a_failed_check_reaches_the_caller(tmp_path):
    with (
        simulator(positioning=False) as sim,
        pytest.raises(deckpilot.DeckpilotError, match="position"),
    ):
        deckpilot.fly("default", "hover", uri=sim.uri, log=tmp_path / "flight.csv")
    assert not list(tmp_path.iterdir())


def test_a_deck_gives_frames_and_predictions_again_after_a_reset():
    with simulator() as sim, relayed(sim.deck_address) as relay, deckpilot.Deck(relay.uri) as deck:
        deck.send_attitude(pitch=0.1, roll=0.0)
        assert next(deck.frames(5)).pixels.shape == (162, 162)
        relay.reset()
        before = sim.deck._frames
        assert any(frame.number > before for frame in islice(deck.frames(5), 5))
        prediction = next(deck.predictions())
        assert (deck.names[0], prediction.pitch) == ("x", pytest.approx(0.1))
        assert 0 < deck.age(prediction) < 5


def test_the_live_view_listens_on_loopback_and_a_frozen_one_holds_nothing_up(monkeypatch):
    psutil = pytest.importorskip("psutil")
    pytest.importorskip("rerun")
    monkeypatch.setenv("FORCE_RERUN_ANALYTICS", "1")
    view = LiveView("test")
    try:
        process, pixels = psutil.Process(view.process_id), np.zeros((162, 162), np.uint8)
        listening = [one.laddr.ip for one in process.net_connections() if one.status == "LISTEN"]
        assert listening == ["127.0.0.1"] * 3
        assert process.environ()["CI"] == "1"
        assert "FORCE_RERUN_ANALYTICS" not in process.environ()
        assert parse_qs(urlsplit(view.url).query)["analytics"] == ["off"]
        with build_opener(ProxyHandler({})).open(view.url) as page:
            assert "default-src 'self'" in page.headers["Content-Security-Policy"]
            assert b"preconnect" not in page.read()
        os.kill(view.process_id, signal.SIGSTOP)
        for number in range(30_000):  # far more than any pipe holds
            view.show(Picture(number, number, pixels))
    finally:
        view.close()


def test_every_kind_of_entry_is_drawn(tmp_path):
    rerun = pytest.importorskip("rerun")
    from deckpilot.host.flight_log.reader import read_log
    from deckpilot.host.flight_log.replay import Replay
    from deckpilot.live.drawing import Drawing

    class Recorder:
        def __getattr__(self, _):
            return lambda path, *values, **_: drawn.setdefault(str(path), values)

    drawn, flight = {}, deckpilot.rehearse(None, duration=1, frames=2)
    was_strict = rerun.strict_mode()
    rerun.set_strict_mode(True)  # or it only warns of what it cannot draw
    try:
        drawing = Drawing(Recorder(), "test", has_drone=True)
        dense = Result(9, 900, 0, 0, 0, None, {}, np.eye(4, dtype=np.float32))
        more = dense, Picture(9, 900, np.zeros((162, 162), np.uint8)), Row(9, "value", (1,), "a/b")
        for entry in (*Replay(read_log(flight.log)).entries(), *more):
            drawing.add(entry)
    finally:
        rerun.set_strict_mode(was_strict)
    parts = "camera/seen/head camera/seen/map world/path/0 world/true_path/0 world/room pilot"
    assert {*parts.split(), "['outputs', 'presence']", "['commands', 'own', 'a/b']"} < drawn.keys()


def test_without_rerun_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr("deckpilot.live.find_spec", lambda _: None)
    assert "deckpilot[live]" in failure("fly", "--sim", "--perfect", "--live")


def test_the_docs_show_only_exported_names():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        shown = re.findall(r"(?<![\w/.])deckpilot\.(\w+)", page.read_text())
        assert set(shown) <= set(deckpilot.__all__), page
    assert all(getattr(deckpilot, name) for name in deckpilot.__all__)
