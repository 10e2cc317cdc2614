"""Listening to a drone and its deck on the ground, with the traffic of a flight."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean, median

from deckpilot.firmware.messages import Prediction, Status
from deckpilot.firmware.pilot.binding import DroneState
from deckpilot.host.deck import Deck
from deckpilot.host.doctor.sensor import SensorInquiry
from deckpilot.host.drone import MessageLink
from deckpilot.host.links.drone import DroneLink

_PATIENCE_SECONDS, _SLOW_NETWORK_SECONDS = 4.0, 12.0
_PROBE_SECONDS = 0.1


@dataclass
class Survey:
    """Times are seconds."""

    seconds: float = 0.0
    states: list[DroneState] = field(default_factory=list)
    status: Status | None = None
    is_old_image: bool = False  # from a build folder of version 1
    predictions: list[Prediction] = field(default_factory=list)
    ages: list[float] = field(default_factory=list)  # from exposure to arrival
    deck_round_trips: list[float] = field(default_factory=list)
    drone_round_trips: list[float] = field(default_factory=list)
    inquiry: SensorInquiry | None = None

    @property
    def predictions_a_second(self) -> float:
        """By the deck's own clock, and without the pause that a sample of the sensor takes."""
        gaps = [(b.finished_us - a.finished_us) % 2**32 for a, b in pairwise(self.predictions)]
        longest = 3 * median(gaps or [0])
        usual = [gap for gap in gaps if gap < longest]
        return 1e6 / fmean(usual) if any(usual) else len(self.predictions) / self.seconds


def take_survey(drone: DroneLink | None, link: MessageLink | None, seconds: float) -> Survey:
    """Listens for longer while the deck has said nothing. Nothing is armed or set."""
    found = Survey()
    if link:
        link = found.inquiry = SensorInquiry(link)
    with ThreadPoolExecutor(1) as pool:
        echoes = pool.submit(_round_trips, drone, seconds) if drone else None
        _listen(drone, Deck(link) if link else None, seconds, found)
        found.drone_round_trips = echoes.result() if echoes else []
    return found


def _round_trips(drone: DroneLink, seconds: float) -> list[float]:
    trips, end = [], drone.now() + seconds
    while drone.now() < end:
        trips.append(drone.round_trip(1.0))
        time.sleep(_PROBE_SECONDS)
    return [trip for trip in trips if trip is not None]


def _is_worth_waiting(deck: Deck, found: Survey) -> bool:
    is_pending = bool(found.inquiry and found.inquiry.is_pending)
    if len(found.predictions) > 1 and deck.has_settled_names and not is_pending:
        return False
    is_running = bool(found.predictions)
    return found.seconds < (_SLOW_NETWORK_SECONDS if is_running else _PATIENCE_SECONDS)


def _listen(drone: DroneLink | None, deck: Deck | None, seconds: float, found: Survey) -> None:
    began = time.perf_counter()
    while found.seconds < seconds or (deck and _is_worth_waiting(deck, found)):
        state = drone.next_state(0.02) if drone else None
        if not drone:
            time.sleep(0.01)
        found.seconds = time.perf_counter() - began
        found.states += [state] if state else []
        if not deck:
            continue
        if state:
            deck.send_attitude(state.pitch, state.roll, state.time)
        for arrival in deck.poll():
            if isinstance(arrival, Prediction):
                found.predictions.append(arrival)
                found.ages += [] if math.isnan(age := deck.age(arrival)) else [age]
        found.status, found.deck_round_trips = deck.status, list(deck.round_trips)
        found.is_old_image = deck.has_settled_names and not deck.output_names
