from dataclasses import replace

import pandas as pd
import pytest

from deckpilot.errors import DeckpilotError
from deckpilot.firmware.build import build
from deckpilot.firmware.messages import Prediction
from deckpilot.firmware.simulated import RunningImage
from deckpilot.graph.signature import Quantity
from deckpilot.host.connection import Connection
from deckpilot.host.links import connect_deck
from deckpilot.host.listen import column_names, listen
from live_sim import simulator
from networks import conv, random_network


class ImageAsDeck:
    def __init__(self, folder):
        self.image = RunningImage(folder)
        self.image.boot()
        self.send, self.outputs = self.image.send, []

    def receive(self):
        messages = [message for _, message in self.image.run(0.1)]
        self.outputs += [m.outputs.tolist() for m in messages if isinstance(m, Prediction)]
        return messages


def test_raw_outputs_are_logged_exactly_and_nothing_is_overwritten(tmp_path):
    network = random_network((1, 8, 8), [conv(4)], outputs=3)
    named = zip(network.signature.outputs, ("steering", "=1+1", "Stoß"), strict=True)
    outputs = tuple(Quantity(name, output.unit) for output, name in named)
    build(
        replace(network, signature=replace(network.signature, outputs=outputs)), tmp_path / "build"
    )
    deck = ImageAsDeck(tmp_path / "build")
    rows = listen(Connection(deck), path := tmp_path / "new/log.csv", seconds=0.1)
    log = pd.read_csv(path)
    assert list(log.columns[5:]) == ["steering", "output_1_=1+1", "Stoß"]
    assert log.iloc[:, 5:].astype("float32").to_numpy().tolist() == deck.outputs[-rows:]
    assert log.frame.is_monotonic_increasing
    with pytest.raises(DeckpilotError, match="exists already"):
        listen(Connection(deck), path)


def test_an_image_that_tells_no_names_loses_no_row(tmp_path):
    with simulator() as sim, connect_deck(sim.deck_address) as link:
        sim.deck.names = []
        rows = listen(Connection(link), tmp_path / "log.csv", seconds=1.5)
    log = pd.read_csv(tmp_path / "log.csv")
    assert list(log.columns[5:]) == [f"output_{index}" for index in range(5)]
    assert (len(log), log.time_s[0] < 0.75) == (rows, True)


def test_names_stay_distinct():
    names = "x", "X", "Frame", " ", "output_5"
    expected = "x output_1_X output_2_Frame output_3 output_5 output_5_output_5"
    assert column_names(names, 6) == expected.split()
