"""The real `fly` against the simulator over sockets."""

import fcntl
import json
import math
import os
import pty
import signal
import subprocess
import sys
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pandas as pd
import pytest

from commands import _exit, failure, run_json
from deckpilot.dronesim.planner import PlanState
from deckpilot.firmware.follower_settings import FollowerSettings
from deckpilot.firmware.messages import Trait
from deckpilot.firmware.pilot.binding import Phase
from deckpilot.host import doctor
from deckpilot.host.flight import Progress, signals, status_line
from deckpilot.host.links.telemetry import Info
from live_sim import relayed, simulator, until


@contextmanager
def flying(folder, uri, *options, **popen):
    command = [sys.executable, "-m", "deckpilot", "fly", "--uri", uri, "--yes", "--json"]
    command += ["--preset", "paper", "--log", str(folder / "flight.csv"), *options]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, **popen) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(autouse=True)
def brief_checks(monkeypatch):
    monkeypatch.setattr(doctor, "_SURVEY_SECONDS", 0.3)


@pytest.fixture
def fly_here(tmp_path):
    """The command in this process, which is quicker, with something happening at a height."""

    def run(sim, uri, height, happening):
        options = "--preset", "paper", "--duration", 30, "--log", tmp_path / "flight.csv"
        with ThreadPoolExecutor(1) as pool:
            aloft = pool.submit(until, lambda: sim.drone.true.position[2] > height)
            happened = pool.submit(lambda: aloft.result() and happening())
            code, output = _exit(["fly", "--uri", uri, "--yes", "--json", *options])
            happened.result()
        return code, json.loads(output)

    # A signal that came too late must fail its test, and not end the whole run.
    before = {n: signal.signal(n, lambda *_: None) for n in (signal.SIGINT, signal.SIGTERM)}
    yield run
    for number, handler in before.items():
        signal.signal(number, handler)


def climbed(sim, process, height):
    until(lambda: sim.drone.true.position[2] > height or process.poll() is not None, 120)
    assert process.poll() is None, process.communicate()


def finished(process):
    output, errors = process.communicate(timeout=60)
    assert "Traceback" not in errors
    return process.returncode, json.loads(output)


def assert_landed_and_able_to_fly_again(sim):
    until(lambda: sim.drone.airframe.on_ground and not sim.pilot)
    assert sim.drone.airframe.hardest_impact < 1.5
    assert not sim.drone.is_streamed, "the watchdog is about to lock it"
    assert not sim.drone.info & Info.LOCKED


def test_a_whole_flight_which_outlives_a_reset_of_the_decks_socket(tmp_path):
    traits = {"plain_floor": True, "auto_arm": False, "multiranger": True}
    with simulator(**traits) as sim, relayed(sim.deck_address) as relay:
        until(lambda: sim.drone.estimator.speed_variance > 0.1)
        with flying(tmp_path, sim.uri, "--deck", relay.uri, "--duration", "2.5") as process:
            climbed(sim, process, 0.3)
            relay.reset()
            code, result = finished(process)
        assert (code, result["ended"], result["reason"]) == (0, "landed", "the time is up")
        assert_landed_and_able_to_fly_again(sim)
        head = sim.world.heads(sim.world.time)[0][0]
        assert math.dist(head[:2], sim.drone.true.position[:2]) == pytest.approx(1.3, abs=0.4)
    log = pd.read_csv(result["log"])
    kinds = {"event", "state", "attitude", "prediction", "person", "setpoint", "picture"}
    assert set(log.kind) == kinds
    assert log[log.kind == "state"].z_m.max() == pytest.approx(head[2], abs=0.3)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_lands(fly_here, number):
    with simulator() as sim:
        code, result = fly_here(sim, sim.uri, 0.1, lambda: signal.raise_signal(number))
        assert (code, result["ended"], result["reason"]) == (0, "landed", "asked to stop")
        assert_landed_and_able_to_fly_again(sim)


def test_a_second_ctrl_c_only_lands(fly_here, tmp_path):
    def press_twice():
        signal.raise_signal(signal.SIGINT)
        until(lambda: "landing" in (tmp_path / "flight.csv").read_text())
        time.sleep(1.05)
        signal.raise_signal(signal.SIGINT)

    with simulator() as sim:
        code, result = fly_here(sim, sim.uri, 0.8, press_twice)
        assert (code, result["ended"]) == (0, "landed")
        assert_landed_and_able_to_fly_again(sim)


def test_the_emergency_stop_has_its_own_key_which_the_status_line_shows(tmp_path):
    keyboard, terminal = pty.openpty()
    before = termios.tcgetattr(terminal)
    its_own = {"start_new_session": True, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY)}
    os.write(keyboard, b"x")  # typed before the flight
    with simulator() as sim, flying(tmp_path, sim.uri, stdin=terminal, **its_own) as process:
        climbed(sim, process, 0.1)
        os.write(keyboard, b"next\n")
        climbed(sim, process, 0.4)
        os.write(keyboard, b"x")
        output, errors = process.communicate(timeout=60)
        assert json.loads(output)["ended"] == "motors cut"
        assert any("taking off" in line and "X cuts motors" in line for line in errors.split("\n"))
        assert sim.drone.info & Info.LOCKED
    assert termios.tcgetattr(keyboard) == before
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP", "SIGTSTP", "SIGQUIT"])
def test_a_hasty_double_signal_only_lands(name):
    number = signal.Signals[name]
    before = signal.getsignal(number)
    with signals.landing_on_signals() as interrupts:
        signal.raise_signal(number)
        signal.raise_signal(number)
    assert (interrupts.land, interrupts.cut_motors) == (True, False)
    assert signal.getsignal(number) == before


def test_a_killed_process_leaves_a_landing_and_its_log_up_to_the_last_second(tmp_path):
    with simulator() as sim, flying(tmp_path, sim.uri) as process:
        climbed(sim, process, 0.1)
        height, then = sim.drone.estimate.position[2], sim.drone.time
        until(lambda: sim.drone.time > then + 1)
        process.kill()
        process.wait()
        until(lambda: not sim.pilot)
        assert sim.drone.planner.is_active
        if sim.drone.planner.plan is PlanState.FLYING:  # killed between the two packets of a cycle
            run_json("fly", "--uri", sim.uri, "--land")
        until(lambda: not sim.drone.planner.is_active)
        assert_landed_and_able_to_fly_again(sim)
    assert pd.read_csv(tmp_path / "flight.csv").query("kind == 'state'").z_m.iloc[-1] >= height


def test_a_drone_that_was_left_hovering_can_be_landed():
    with simulator() as sim:
        assert "nothing to land" in failure("fly", "--uri", sim.uri, "--land")
        sim.drone.planner.go_to((0, 0, 0.3, 0), 0)
        until(lambda: sim.drone.true.position[2] > 0.2)
        assert run_json("fly", "--uri", sim.uri, "--land")["ended"] == "landed"
        assert_landed_and_able_to_fly_again(sim)


def test_a_drone_that_falls_silent_neither_falls_nor_is_reported_landed(fly_here):
    with simulator() as sim, relayed(sim.uri) as relay:
        message, result = fly_here(sim, relay.uri, 0.1, lambda: setattr(relay, "silent", True))
        assert "link lost" in message
        assert sim.drone.airframe.on_ground or sim.drone.planner.plan is PlanState.FLYING
        assert sim.drone.airframe.hardest_impact < 0.6
        assert not sim.drone.info & Info.LOCKED
    assert "link lost" in pd.read_csv(result["log"]).text.iloc[-1]


@pytest.mark.parametrize(
    ("positioning", "traits", "words"),
    [
        (False, Trait.POSE | Trait.PRESENCE, "no position estimate"),
        (True, Trait.POSE, "--blind-seconds"),
    ],
)
def test_refusals_start_no_motor(tmp_path, positioning, traits, words):
    with simulator(positioning=positioning) as sim:
        sim.deck.traits = traits
        assert words in failure("fly", "--uri", sim.uri, "--yes", "--log", tmp_path / "log.csv")
        assert sim.drone.airframe.thrust == 0
    assert not list(tmp_path.iterdir())


def test_it_asks_and_an_empty_answer_is_no(monkeypatch, capfd):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("sys.stdin.readline", lambda: "\n")
    with simulator() as sim:
        assert "nothing flew" in failure("fly", "--uri", sim.uri)
        assert sim.drone.airframe.thrust == 0
    assert "2 m away" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "--uri"),
        (["--uri", "tcp://127.0.0.1:1"], "--yes"),
        (["--uri", "tcp://127.0.0.1:1", "--sim"], "no real drone"),
        (["--uri", "tcp://127.0.0.1:1", "--scenario", "walk"], "add --sim"),
        (["--sim", "--distance", "0.2"], "distance must be"),
        (["--sim", "--speed", "nan"], "speed must be"),
        (["--sim", "--trim-pitch", "45"], "degrees"),
        (["--sim", "--blind-seconds", "0"], "--blind-seconds"),
        (["--sim", "--scenario", "dance"], "no scenario"),
        (["--sim", "--firmware"], "build folder"),
    ],
)
def test_bad_arguments(arguments, words):
    assert words in failure("fly", *arguments)


def test_a_simulated_flight_prints_its_scores():
    result = run_json("fly", "default", "--sim", "--seed", 1, "--duration", 0.1)
    assert result["ended"] == "landed"
    assert min(result[key] for key in ("distance_error_m", "altitude_error_m", "closest_m")) > 0


def test_a_rehearsal_flies_the_real_flights_settings_and_shows_its_progress(tmp_path, capfd):
    options = "--perfect", "--scenario", "empty", "--log", tmp_path / "log.csv"
    result = run_json("fly", "--sim", *options)
    assert f"settings {FollowerSettings()}" in list(pd.read_csv(result["log"]).text)
    assert (result["closest_m"], result["highest_m"] < 0.5) == (None, True)
    assert {"farthest_m", "fastest_m_s", "clearance_m"} < result.keys()
    assert "taking off" in capfd.readouterr().err


def test_the_status_line_is_redrawn_only_on_a_terminal(capfd, monkeypatch):
    for is_terminal, separator in [(False, "\n"), (True, "\r")]:
        monkeypatch.setattr("os.isatty", lambda _, answer=is_terminal: answer)
        line = status_line.StatusLine()
        for second in range(3):
            line.show(Progress(second, Phase.HOLDING, None, None, 7))
        line.close()
        shown = capfd.readouterr().err
        assert separator in shown
        assert ("2.0 s  holding" in shown) == is_terminal
