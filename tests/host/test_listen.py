import pandas as pd
import pytest

from deckpilot.errors import DeckpilotError
from deckpilot.firmware.build import build
from deckpilot.firmware.simulated import RunningImage
from deckpilot.host.listen import listen
from networks import conv, random_network


class ImageAsDeck:
    def __init__(self, folder):
        self.image = RunningImage(folder)
        self.image.boot()
        self.send, self.outputs = self.image.send, []

    def receive(self):
        messages = [message for _, message in self.image.run(0.1)]
        self.outputs += [m.outputs.tolist() for m in messages if hasattr(m, "outputs")]
        return messages


def test_raw_outputs_are_logged_exactly_and_nothing_is_overwritten(tmp_path):
    build(random_network((1, 8, 8), [conv(4)], outputs=3), tmp_path / "build")
    deck = ImageAsDeck(tmp_path / "build")
    rows = listen(deck, tmp_path / "log.csv", seconds=0.1)
    log = pd.read_csv(tmp_path / "log.csv")
    assert log.filter(like="output_").astype("float32").to_numpy().tolist() == deck.outputs[-rows:]
    assert log.frame.is_monotonic_increasing
    with pytest.raises(DeckpilotError, match="exists already"):
        listen(deck, tmp_path / "log.csv")
