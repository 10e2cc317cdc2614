"""Listening to a drone and its deck on the ground, with the traffic of a flight."""

import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from deckpilot.firmware.messages import Attitude, Flag, Prediction, Status, StatusRequest
from deckpilot.host.drone import DroneState
from deckpilot.host.flight import micros
from deckpilot.host.links.deck import DeckLink
from deckpilot.host.links.drone import DroneLink

_PATIENCE_SECONDS = 4.0
_PROBE_SECONDS = 0.1


@dataclass
class Survey:
    """Times are seconds."""

    seconds: float = 0.0
    states: list[DroneState] = field(default_factory=list)
    status: Status | None = None
    predictions: list[Prediction] = field(default_factory=list)
    ages: list[float] = field(default_factory=list)  # from exposure to arrival
    deck_round_trips: list[float] = field(default_factory=list)
    drone_round_trips: list[float] = field(default_factory=list)


def take_survey(drone: DroneLink | None, deck: DeckLink | None, seconds: float) -> Survey:
    """Listens for longer while the deck has said nothing. Nothing is armed or set."""
    found = Survey()
    with ThreadPoolExecutor(1) as pool:
        echoes = pool.submit(_round_trips, drone, seconds) if drone else None
        _listen(drone, deck, seconds, found)
        found.drone_round_trips = echoes.result() if echoes else []
    return found


def _round_trips(drone: DroneLink, seconds: float) -> list[float]:
    trips, end = [], drone.now() + seconds
    while drone.now() < end:
        trips.append(drone.round_trip(1.0))
        time.sleep(_PROBE_SECONDS)
    return [trip for trip in trips if trip is not None]


def _listen(drone: DroneLink | None, deck: DeckLink | None, seconds: float, found: Survey) -> None:
    clock = drone.now if drone else time.perf_counter
    began, clock_id, asked, probed = clock(), secrets.randbits(32), dict[int, float](), 0.0
    if deck:
        deck.receive()  # older than this survey
    while found.seconds < seconds or (
        deck and not (found.status and found.predictions) and found.seconds < _PATIENCE_SECONDS
    ):
        state = drone.next_state(0.02) if drone else None
        if not drone:
            time.sleep(0.01)
        now = clock()
        found.seconds = now - began
        found.states += [state] if state else []
        if not deck:
            continue
        if state:
            age = micros(max(now - state.time, 0))
            deck.send(Attitude(clock_id, micros(now), age, state.pitch, state.roll))
        if now - probed > _PROBE_SECONDS:
            token = secrets.randbits(32)
            asked[token] = probed = now
            deck.send(StatusRequest(token))
        for message in deck.receive():
            if isinstance(message, Status) and message.token in asked:
                found.status = message
                found.deck_round_trips.append(now - asked.pop(message.token))
            elif isinstance(message, Prediction) and found.status:
                found.predictions.append(message)
                if drone and not message.flags & Flag.NO_PEER_CLOCK:
                    wrapped = (micros(now) - message.peer_exposed_us + 2**31) % 2**32 - 2**31
                    found.ages.append(wrapped / 1e6)
