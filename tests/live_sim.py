"""The simulator on loopback, and a relay in front of it that fails on request."""

import select
import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress

from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.decks import PerfectDeck
from deckpilot.dronesim.server import Server
from deckpilot.dronesim.world import World
from deckpilot.host.links.addresses import endpoint


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return result


@contextmanager
def running(run):
    stop = threading.Event()
    thread = threading.Thread(target=run, args=(stop,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextmanager
def simulator(protocol=12, **traits):
    world = World(Crazyflie(0, **traits), "stand", 0, distance=2.5)
    with Server(world, PerfectDeck(world), [0, 0], protocol=protocol) as sim, running(sim.run):
        sim.drone, (sim.uri, sim.deck_address) = world.drone, sim.addresses
        yield sim


@contextmanager
def listening():
    """A socket that answers nothing, and its address."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        yield listener, f"tcp://127.0.0.1:{listener.getsockname()[1]}"


class Relay:
    def __init__(self, listener, uri, target):
        self.uri, self.silent, self.resetting = uri, False, False
        self._listener, self._target, self._ends = listener, endpoint(target), {}

    def reset(self):
        self.resetting = True
        until(lambda: not self.resetting)

    def run(self, stop):
        while not stop.is_set():
            for ready in select.select([self._listener, *self._ends], [], [], 0.01)[0]:
                if ready is self._listener:
                    near, far = ready.accept()[0], socket.create_connection(self._target)
                    for end in (near, far):
                        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._ends |= {near: far, far: near}
                elif ready in self._ends and not self._pass_on(ready):
                    self._cut([ready, self._ends[ready]])
            if self.resetting:
                self._cut(list(self._ends))
                self.resetting = False
        self._cut(list(self._ends))

    def _pass_on(self, end):
        with suppress(OSError):
            data = end.recv(65536)
            if not self.silent:
                self._ends[end].sendall(data)
            return data

    def _cut(self, ends):
        for end in ends:
            end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            end.close()
            del self._ends[end]


@contextmanager
def relayed(target):
    with listening() as (listener, uri):
        relay = Relay(listener, uri, target)
        with running(relay.run):
            yield relay
