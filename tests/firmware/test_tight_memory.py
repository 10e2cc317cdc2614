"""A model that leaves no room for a frame of its own."""

from dataclasses import replace

import numpy as np
import pytest

from deckpilot.choices import View
from deckpilot.data.model_input import network_input
from deckpilot.evaluate.models import load_network
from deckpilot.firmware.build import build
from deckpilot.firmware.frames import FrameAssembler
from deckpilot.firmware.messages import FramePart, Prediction, SetRecording
from deckpilot.firmware.simulated import RunningImage
from front_end import no_states, scenes


@pytest.mark.parametrize(
    ("name", "view"), [("dronet", View.MIDDLE), ("dronet_depthwise", View.WHOLE)]
)
def test_dronet_captures_into_its_scratch(shared, tmp_path, monkeypatch, name, view):
    # Both have room for a frame, which is taken from them here.
    monkeypatch.setattr("deckpilot.firmware.budget.bufferings", lambda _: [])
    monkeypatch.setattr("deckpilot.firmware.budget._SHARING", ())
    network = load_network(shared / f"data/nemo/{name}.onnx")
    network = replace(network, signature=replace(network.signature, view=view))
    assert build(network, tmp_path)[1] is None
    assert "FRAME_BUFFERS 0" in (tmp_path / "deck/deck_config.h").read_text()
    frame, image = scenes(1, (1, 244, 324))[0], RunningImage(tmp_path)
    image.deck.scene = lambda _: frame[0]
    image.boot()
    messages, assembler = [message for _, message in image.run(0.07)], FrameAssembler()
    image.send(SetRecording(1))  # the network must not overwrite a frame that is being sent
    messages += [message for _, message in image.run(0.2)]
    sent = [assembler.add(m) for m in messages if isinstance(m, FramePart)]
    np.testing.assert_array_equal(next(whole for whole in sent if whole is not None), frame[0])
    results = [m.outputs for m in messages if isinstance(m, Prediction)]
    seen = network_input(frame, (200, 200), view)[None]
    assert len(results) > 1
    for outputs in results:
        np.testing.assert_allclose(outputs, network.run(seen, no_states(seen))[0], 1e-6)
