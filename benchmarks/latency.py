"""The host's delay from a state leaving the drone to its attitude reaching the deck, on loopback.

The real flight loop flies the simulator, which runs in another process and times both ends. So the
figure includes two trips over loopback and the simulator's own waits. It needs two idle cores.
With the live view the deck streams a ready-made frame, so that rendering is not timed.
"""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import deckpilot
from deckpilot import flying
from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.decks import PerfectDeck
from deckpilot.dronesim.server import Server
from deckpilot.dronesim.world import World
from deckpilot.firmware.messages import Attitude
from deckpilot.live import LiveView

TARGET_MS, SECONDS = 5.0, 10.0


def serve(pipe, stop):
    world = World(Crazyflie(0), "stand", 0, distance=2.5)
    deck, sent, delays = PerfectDeck(world), {}, []
    with Server(world, deck, [0, 0]) as server:
        frame = world.frame(world.time)
        world.frame = lambda *_: frame
        tick, send = server.crtp.tick, deck.send

        def timed_tick():
            packets = tick()
            # The estimate's noise makes the pitch name its sample.
            sent[round(world.drone.estimate.pitch, 7)] = time.perf_counter()
            return packets

        def timed_send(message):
            is_flown = isinstance(message, Attitude) and not world.drone.airframe.on_ground
            if is_flown and (began := sent.get(round(message.pitch, 7))):
                delays.append(time.perf_counter() - began)
            send(message)

        server.crtp.tick, deck.send = timed_tick, timed_send
        pipe.send(server.addresses)
        finished = threading.Event()
        threading.Thread(target=lambda: (stop.wait(), finished.set()), daemon=True).start()
        server.run(finished)
    pipe.send(delays)


def busy(now):
    """It keeps its interpreter busy nine tenths of the time."""
    until = time.perf_counter() + 0.03
    while time.perf_counter() < until:
        pass
    return deckpilot.Velocity(turn=0.5)


def measure(separate=True, controller="follow", live=False, frozen=False):
    views = []

    def start_view(title):
        views.append(LiveView(title))
        if frozen:
            os.kill(views[0].process_id, signal.SIGSTOP)
        return views[0]

    flying.LiveView = start_view
    context = multiprocessing.get_context("spawn")
    (ours, theirs), stop = context.Pipe(), context.Event()
    process = context.Process(target=serve, args=(theirs, stop), daemon=True)
    process.start()
    uri, deck_address = ours.recv()
    with tempfile.TemporaryDirectory() as folder:
        links = {"uri": uri, "deck": deck_address if separate else None}
        log = Path(folder, "flight.csv")
        flight = deckpilot.fly("default", controller, **links, log=log, live=live, duration=SECONDS)
    for view in views:
        view.close()
    if flight.reason != "the time is up":
        sys.exit(f"the flight ended {flight.ended}: {flight.reason}")
    stop.set()
    delays = np.array(ours.recv()) * 1000
    process.join()
    return delays


CASES = {
    "two-sockets": {},
    "one-socket": {"separate": False},
    "busy-controller": {"controller": busy},
    "live": {"live": True},
    "live-frozen": {"live": True, "frozen": True},
}


def main():
    worst = 0.0
    for name in sys.argv[1:] or CASES:
        delays = measure(**CASES[name])
        median, slow = np.percentile(delays, (50, 99))
        print(f"{name}: {len(delays)} samples, median {median:.2f} ms, 99% within {slow:.2f} ms")
        sys.stdout.flush()
        worst = max(worst, slow)
    print(f"load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    if worst > TARGET_MS:
        sys.exit(f"over the target of {TARGET_MS} ms")


if __name__ == "__main__":
    main()
