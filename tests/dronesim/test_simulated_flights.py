"""The host code on the simulated drone. By default: perfect perception, the paper's plan."""

from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from deckpilot.dronesim.airframe import Airframe, State
from deckpilot.dronesim.controller import Controller, Setpoint
from deckpilot.dronesim.decks import PerfectDeck
from deckpilot.dronesim.faults import Failure, Fault
from deckpilot.dronesim.flight import PAPER_PLAN
from deckpilot.dronesim.flight import simulate as simulate_any
from deckpilot.errors import DeckpilotError
from deckpilot.evaluate.models import load_model
from deckpilot.host.flight import FlightPlan
from deckpilot.host.flight.signals import Interrupts


def simulate(model, scenario="stand", seed=0, plan=PAPER_PLAN, *arguments, **options):
    return simulate_any(model, scenario, seed, plan, *arguments, **options)


def phases(flight):
    """From the first time that it followed."""
    names = [str(phase) for phase, _ in groupby(flight.trajectory.phase)]
    return names[names.index("following") :]


def read_intact(path):
    text = path.read_text()
    log = pd.read_csv(path)
    assert text.endswith("\n")
    assert {line.count(",") for line in text.splitlines() if ",event," not in line} == {
        len(log.columns) - 1
    }
    assert log.time_s.is_monotonic_increasing
    return log


@pytest.mark.parametrize("scenario", ["stand", "kneel", "turn"])
def test_it_settles_in_front_of_the_head(scenario):
    flight = simulate(None, scenario, 1)
    path = flight.trajectory
    assert phases(flight) == ["following", "landing", "landed"]
    assert flight.ended == "landed"
    assert flight.distance_error_m < 0.05
    assert flight.altitude_error_m < 0.03
    assert flight.closest_m > 1.2
    assert path.drone[-1, 0] < path.head[-1, 0] - 1  # it never went round behind them
    assert (path.head[0, 2] - path.head[-1, 2] > 0.3) == (scenario == "kneel")
    assert path.time[np.equal(path.phase, "following")][-1] == pytest.approx(10, abs=0.2)


def authors_pitch():
    """Their law, streamed to the stock velocity loop: the way to go, in 1 s, at up to 1.2 m/s."""
    airframe, loops, pitch = Airframe(), Controller(), []
    airframe.state = State((0, 0, 0.5))
    for step in range(-1000, 1400):
        x, _, z = airframe.state.position
        velocity = (min(4.7 - x, 1.2), 0, min(1.6 - z, 0.8)) if step > 0 else (0, 0, 0.5 - z)
        airframe.step(
            loops.demand(Setpoint(velocity), airframe.state, 0.005), airframe.state, 0.005
        )
        pitch.append(airframe.state.pitch)
    return np.degrees(pitch)


def test_it_tilts_as_under_the_authors_controller():
    path, theirs = simulate(None, "stand", 1).trajectory, authors_pitch()
    ours = np.degrees(path.drone[:, 4])
    assert (ours.max(), ours.min()) == pytest.approx((theirs.max(), theirs.min()), abs=1.5)
    assert (ours > 10).sum() * 0.02 == pytest.approx((theirs > 10).sum() * 0.005, abs=0.1)


def test_a_range_that_changes_with_the_tilt_does_not_set_it_rocking(monkeypatch):
    def predict(deck, time, pixels, pitch, *more, exact=PerfectDeck.predict):
        x, *rest = exact(deck, time, pixels, pitch, *more)
        return x + 0.5 * pitch, *rest  # as the paper's models do

    monkeypatch.setattr(PerfectDeck, "predict", predict)
    path = simulate(None, "stand", 1).trajectory
    assert np.degrees(path.drone[(path.time > 8) & (path.time < 10), 4]).std() < 1


def test_it_keeps_up_with_a_walk():
    flight = simulate(None, "walk", 2)
    assert phases(flight) == ["following", "landing", "landed"]
    assert flight.distance_error_m < 0.1


def test_when_the_person_leaves_it_holds_and_lands():
    flight = simulate(None, "leave", 3)
    assert phases(flight) == ["following", "holding", "landing", "landed"]
    assert flight.reason == "the person stayed lost"


def test_a_seed_gives_one_flight():
    first, again, other = (simulate(None, seed=seed).trajectory.drone for seed in (4, 4, 5))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (Failure.SILENT_DECK, "predictions stayed stale"),
        (Failure.NO_FRAMES, "predictions stayed stale"),
        (Failure.REPEATED_FRAME, "predictions stayed stale"),
        (Failure.NAN_PREDICTIONS, "predictions stayed stale"),
        (Failure.WILD_PREDICTIONS, "the person stayed lost"),
        (Failure.LOW_BATTERY, "the battery is low"),
        (Failure.NO_POSITION, "the position estimate was lost"),
        (Failure.FULL_DISK, "the log failed"),
    ],
)
def test_a_fault_in_mid_approach_ends_in_a_landing(failure, reason, tmp_path):
    flight = simulate(None, log=tmp_path / "log.csv", faults=[Fault(failure, 2)])
    assert flight.ended == "landed"
    assert flight.reason.startswith(reason)
    assert flight.closest_m > 2
    log = read_intact(flight.log)
    last = "following" if failure is Failure.FULL_DISK else "ended landed"
    assert log.text.dropna().iloc[-1].startswith(last)


def test_it_holds_through_a_wifi_stall_and_then_goes_on(tmp_path):
    flight = simulate(None, log=tmp_path / "log.csv", faults=[Fault(Failure.WIFI_STALL, 2, 3)])
    path = flight.trajectory
    assert phases(flight) == ["following", "holding", "following", "landing", "landed"]
    assert np.ptp(path.drone[(path.time > 4) & (path.time < 5), :3], axis=0).max() < 0.15
    assert flight.distance_error_m < 0.1
    predictions = read_intact(flight.log).query("kind == 'prediction'")
    assert predictions.age_s.max() > 2.9


def test_it_goes_on_when_a_frozen_camera_thaws():
    flight = simulate(None, faults=[Fault(Failure.REPEATED_FRAME, 2, 2)])
    assert phases(flight) == ["following", "holding", "following", "landing", "landed"]


@pytest.mark.parametrize(
    "failure",
    [Failure.NO_POSITION, Failure.LOW_BATTERY, Failure.NAN_PREDICTIONS, Failure.FULL_DISK],
)
def test_a_fault_from_power_on_keeps_it_on_the_ground(failure):
    flight = simulate(None, faults=[Fault(failure)])
    assert (flight.ended, flight.distance_error_m) == ("refused", None)
    assert flight.trajectory.drone[:, 2].max() < 0.03


@pytest.mark.parametrize("failure", [Failure.SILENT_DECK, Failure.NO_FRAMES])
def test_a_deck_that_is_dead_from_power_on_is_named(failure):
    with pytest.raises(DeckpilotError, match=r"the deck .*doctor"):
        simulate(None, faults=[Fault(failure)])


@pytest.mark.parametrize("moment", [1, 3, 3.5, 4])
def test_a_lost_radio_does_not_bring_it_to_the_person(moment, tmp_path):
    faults = [Fault(Failure.RADIO_LOSS, moment)]
    flight = simulate(None, "stand", 0, FlightPlan(), tmp_path / "log.csv", faults, distance=4)
    assert flight.ended == "landed"
    assert flight.trajectory.distance.min() > 1
    assert read_intact(flight.log).text.str.startswith("landing").any()


def test_a_radio_that_returns_late_lands_it():
    flight = simulate(None, plan=FlightPlan(), faults=[Fault(Failure.RADIO_LOSS, 5, 1.5)])
    assert (flight.ended, flight.reason) == ("landed", "the link to the drone was lost")


def test_the_landing_after_an_error_is_logged(tmp_path):
    with pytest.raises(ZeroDivisionError):
        simulate(None, log=tmp_path / "log.csv", watch=lambda now: 1 / (now.time < 4))
    log = read_intact(tmp_path / "log.csv")
    assert log.text.iloc[-1] == "ended landed: an error (ZeroDivisionError)"
    assert log.query("kind == 'state'").z_m.iloc[-1] < 0.1


@pytest.mark.parametrize(("asked", "ended"), [("land", "landed"), ("cut_motors", "motors cut")])
def test_interrupts(asked, ended):
    interrupts = Interrupts()
    flight = simulate(
        None, interrupts=interrupts, watch=lambda now: setattr(interrupts, asked, now.time > 4)
    )
    assert flight.ended == ended
    assert flight.trajectory.drone[-1, 2] < 0.03


def test_the_int8_model_approaches_and_holds_when_its_frame_repeats():
    plan = replace(PAPER_PLAN, settings=replace(PAPER_PLAN.settings, patience=1))
    faults = [Fault(Failure.REPEATED_FRAME, 1.5)]
    flight = simulate(load_model(Path("default")), "stand", 1, plan, faults=faults, distance=4.5)
    assert phases(flight)[-3:] == ["holding", "landing", "landed"]
    assert flight.reason == "predictions stayed stale"
    assert 1.3 < flight.trajectory.distance.min() < 3.5


def test_bad_scenarios_are_refused():
    with pytest.raises(DeckpilotError, match="no scenario 'sit'; use stand, kneel"):
        simulate(None, "sit")


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (("LOW_BATTERY", 0), "no failure 'LOW_BATTERY'"),
        ((Failure.RADIO_LOSS, float("nan")), "start is nan"),
        ((Failure.RADIO_LOSS, 1, 0), "seconds are 0"),
    ],
)
def test_a_fault_that_would_not_happen_as_asked_is_refused(parts, cause):
    with pytest.raises(DeckpilotError, match=cause):
        Fault(*parts)
