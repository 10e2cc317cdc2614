"""A flash image on the simulated deck as the host's code sees it, in simulated time."""

import math
from functools import partial
from types import SimpleNamespace

from deckpilot.firmware.pilot.binding import DroneState
from deckpilot.host import doctor
from deckpilot.host.deck import Deck
from deckpilot.host.doctor import survey


def true_pitch(time):
    return 0.3 * math.sin(5 * time)


class Rig:
    """Both the drone and the link to the deck."""

    def __init__(self, image, *, boots=True):
        self.image, self.inbox, self.send = image, [], image.send
        self.booted = image.boot() if boots else None

    def now(self):
        return self.image.deck.time

    def next_state(self, _):
        self.inbox += [message for _, message in self.image.run(0.01)]
        return DroneState(self.now(), (0, 0, 0), 1.0, true_pitch(self.now()), 0.1, 4.0)

    def receive(self):
        messages, self.inbox = self.inbox, []
        return messages

    def deck_checks(self, monkeypatch):
        """What `doctor` finds, by name."""
        clock = SimpleNamespace(perf_counter=self.now, sleep=self.next_state)
        monkeypatch.setattr(survey, "time", clock)
        monkeypatch.setattr(survey, "Deck", partial(Deck, clock=self.now))
        found = survey.take_survey(None, self, 0.1)
        return {check.name: check for check in doctor._deck_checks(self, found, None)}
