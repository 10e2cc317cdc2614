"""The quantised TFLite cases through the compiler's own layers, against LiteRT's outputs."""

import numpy as np
import pytest
from test_tflite_operators import CASES, built
from tflite_files import random_inputs, run_litert

from deckpilot.evaluate.feeding import feed_of
from deckpilot.frontends.inputs import with_usual_input
from deckpilot.frontends.quantised import network_from_quantised
from deckpilot.frontends.scaling import UNSTATED
from deckpilot.frontends.tflite import tflite_to_onnx
from front_end import refused

REFUSED = {
    "FULLY_CONNECTED on rows": "mixes rows with columns",
    "BATCH_MATMUL": "computed from an input",
    "GELU": "left float",
    "GELU approximate": "left float",
    **dict.fromkeys(
        ("L2_NORMALIZATION", "GATHER_ND"),
        "not supported",
    ),
    "PADV2": "other than 0",
    "FILL": "limits vary",
    "BATCH_TO_SPACE_ND": "batch of 1",
    "BATCH_TO_SPACE_ND in 1-D": "batch of 1",
}
QUANTISED = [
    (name, kind)
    for name, (_, kinds) in CASES.items()
    for kind in kinds
    if kind.endswith("int8") and name != "CAST"  # which gives a float model
]


@pytest.mark.parametrize(("name", "kind"), QUANTISED)
def test_outputs_lie_within_a_step_of_litert(name, kind):
    data = built(name, kind)
    model = tflite_to_onnx(data)
    if name in REFUSED:
        with refused(REFUSED[name]):
            network_from_quantised(with_usual_input(model), UNSTATED)
        return
    network, inputs = (
        network_from_quantised(with_usual_input(model), UNSTATED),
        random_inputs(model),
    )
    names = [value.name for value in model.graph.input]
    feed = feed_of(dict(zip(names, inputs, strict=True)), network.signature)
    states = [feed.states[state.name] for state in network.signature.states]
    [ours], litert = network.run(feed.image[None], np.array([states])), run_litert(data, inputs)
    for details in litert.get_output_details():
        (scale, zero), theirs = details["quantization"], litert.get_tensor(details["index"]).ravel()
        part, ours = np.split(ours, [theirs.size])
        assert np.abs(part / (scale or 1) + zero - theirs).max() <= (1.01 if scale else 1e-4)
    assert not ours.size
