"""How fast long results leave the simulated deck: python benchmarks/results.py BUILD..."""

import sys
from pathlib import Path

import numpy as np

from deckpilot.firmware.messages import Prediction, ResultPart
from deckpilot.firmware.simulated import RunningImage
from deckpilot.host.deck import Deck
from deckpilot.host.results import ResultLink

RESULTS = 6


class TimedLink:
    def __init__(self, image):
        self.image, self.send, self.heard = image, image.send, []

    def receive(self):
        heard = self.image.run(0.005)
        self.heard += heard
        return [message for _, message in heard]


def measure(folder):
    image = RunningImage(folder)
    image.boot()
    link, whole = TimedLink(image), []
    deck = Deck(ResultLink(link), lambda: image.deck.time)
    while len(whole) < RESULTS:
        whole += deck.poll()
    last = whole[-1]
    [began] = (t for t, m in link.heard if isinstance(m, Prediction) and m.frame == last.frame)
    parts = [(t, m) for t, m in link.heard if isinstance(m, ResultPart) and m.frame == last.frame]
    size, sending = sum(len(part.rest) for _, part in parts), parts[-1][0] - began
    rate = 1e6 / np.mean(np.diff([prediction.finished_us for prediction in whole]) % 2**32)
    print(
        f"{folder}: {size:,} bytes, inferred in {(last.finished_us - last.captured_us) / 1e3:.1f} "
        f"ms, sent in {sending * 1e3:.1f} ms ({size / sending / 1e3:.0f} kB/s); {rate:.1f} a second"
    )


if __name__ == "__main__":
    for name in sys.argv[1:]:
        measure(Path(name))
