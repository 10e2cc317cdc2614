"""`fly` and its log as a Python program calls them."""

import signal
import threading

from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.decks import PerfectDeck
from deckpilot.dronesim.flight import PAPER_PLAN
from deckpilot.dronesim.rig import Rig
from deckpilot.dronesim.world import World
from deckpilot.host import flight_log
from deckpilot.host.flight import Ending, fly


def flown(log, watch):
    world = World(Crazyflie(1), "stand", 1, distance=2.5)
    rig = Rig(world, PerfectDeck(world), 1, [])
    ending = fly(rig, rig, PAPER_PLAN, log, watch=watch)
    assert world.drone.true.position[2] < 0.1
    return ending


def test_a_hasty_double_ctrl_c_lands(tmp_path):
    presses = [signal.SIGINT] * 2

    def press(now):
        while now.time > 3 and presses:
            signal.raise_signal(presses.pop())

    with flight_log.FlightLog(tmp_path / "log.csv") as log:
        assert flown(log, press) == Ending("landed", "asked to stop")


def test_a_stalled_disk_lands_it_and_loses_no_row(tmp_path, monkeypatch):
    disk, clock = threading.Event(), [0.0]
    monkeypatch.setattr(flight_log, "monotonic", lambda: clock[-1])
    with flight_log.FlightLog(tmp_path / "log.csv") as log:
        write = log._file.write
        log._file.write = lambda data: disk.wait(60) and write(data)
        ending = flown(log, lambda now: clock.append(now.time))
        disk.set()
    assert ending == Ending("landed", "the log failed (the disk has stalled)")
    assert "ended landed" in log.path.read_text().splitlines()[-1]
