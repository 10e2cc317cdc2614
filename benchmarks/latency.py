"""The host's delay from a state leaving the drone to its attitude reaching the deck, on loopback.

The real flight loop flies the simulator, which runs in another process and times both ends.
"""

import multiprocessing
import sys
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.decks import PerfectDeck
from deckpilot.dronesim.server import Server
from deckpilot.dronesim.world import World
from deckpilot.firmware.follower_settings import PRESETS
from deckpilot.firmware.messages import Attitude
from deckpilot.host.flight import FlightPlan, fly
from deckpilot.host.flight_log import FlightLog
from deckpilot.host.links import connect

TARGET_MS, SECONDS = 5.0, 10.0


def serve(pipe, stop):
    world = World(Crazyflie(0), "stand", 0, distance=2.5)
    deck, sent, delays = PerfectDeck(world), {}, []
    with Server(world, deck, [0, 0]) as server:
        tick, send = server.crtp.tick, deck.send

        def timed_tick():
            packets = tick()
            # The estimate's noise makes the pitch name its sample.
            sent[round(world.drone.estimate.pitch, 7)] = time.perf_counter()
            return packets

        def timed_send(message):
            if isinstance(message, Attitude) and (began := sent.get(round(message.pitch, 7))):
                delays.append(time.perf_counter() - began)
            send(message)

        server.crtp.tick, deck.send = timed_tick, timed_send
        pipe.send(server.addresses)
        finished = threading.Event()
        threading.Thread(target=lambda: (stop.wait(), finished.set()), daemon=True).start()
        server.run(finished)
    pipe.send(delays)


def measure(separate):
    context = multiprocessing.get_context("spawn")
    (ours, theirs), stop = context.Pipe(), context.Event()
    process = context.Process(target=serve, args=(theirs, stop), daemon=True)
    process.start()
    uri, deck_address = ours.recv()
    with (
        tempfile.TemporaryDirectory() as folder,
        connect(uri, deck_address if separate else None) as (drone, deck),
        FlightLog(Path(folder, "flight.csv")) as log,
    ):
        fly(drone, deck, FlightPlan(replace(PRESETS["paper"], duration=SECONDS)), log)
    stop.set()
    delays = np.array(ours.recv()) * 1000
    process.join()
    return delays


def main():
    worst = 0.0
    for name, separate in [("two sockets", True), ("one socket", False)]:
        delays = measure(separate)
        median, slow = np.percentile(delays, (50, 99))
        print(f"{name}: {len(delays)} samples, median {median:.2f} ms, 99% within {slow:.2f} ms")
        worst = max(worst, slow)
    if worst > TARGET_MS:
        sys.exit(f"over the target of {TARGET_MS} ms")


if __name__ == "__main__":
    main()
