"""NEMO's files on the simulated chip, against the layers that NEMO itself computed."""

import numpy as np
import pytest

from agreement import assert_build_agrees, stored_layers
from deckpilot.evaluate.bench import Bench
from deckpilot.evaluate.models import load_network
from front_end import load_input
from networks import hard_images

NO_STATES = np.zeros(0, np.float32)


@pytest.mark.parametrize("name", ["penguinet", "dronet", "dronet_depthwise"])
def test_golden_layers_and_hard_images(shared, tmp_path, name):
    network = load_network(shared / f"data/nemo/{name}.onnx")
    shape = network.signature.image_shape
    assert_build_agrees(network, tmp_path, hard_images(shape)[[0, 2, 4]])
    image = load_input(shared / f"data/nemo/{name}_input.pgm", shape)
    golden, outputs = (
        np.load(shared / f"data/nemo/{name}_layers.npz"),
        stored_layers(Bench(tmp_path), image, NO_STATES),
    )
    assert len(outputs) == len(golden) - 1  # the first is fused with its pooling
    for layer, values in list(outputs.items())[:-1]:
        np.testing.assert_array_equal(values.transpose(1, 2, 0).ravel(), golden[f"layer{layer}"])
    last, output = golden[f"layer{len(golden) - 1}"], Bench(tmp_path).run(image, NO_STATES).output
    assert output.tolist() == last.tolist() if name == "penguinet" else output[0] == last[0]


def test_the_model_that_overflows_in_dory(shared, tmp_path):
    network = load_network(shared / "data/nemo/frontnet160x32_q.onnx")
    assert_build_agrees(network, tmp_path, hard_images(network.signature.image_shape))
