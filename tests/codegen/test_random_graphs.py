"""Reference, onnxruntime and simulator on random networks. DECKPILOT_GRAPHS=1000 runs that many."""

import os

import numpy as np
import onnx
import onnxruntime
import pytest

from agreement import assert_build_agrees
from deckpilot.codegen import stages
from deckpilot.errors import DeckpilotError
from deckpilot.graph import reference
from deckpilot.graph.onnx_write import layer_output_name, network_to_onnx
from networks import hard_images
from random_graphs import random_graph

# Pooling after a falling or a wide first layer, a 1x1 pool, and channels as steep as a step.
RARE_KINDS = (103, 486, 490, 513, 571, 806, 890, 926)
SEEDS = sorted({*range(int(os.environ.get("DECKPILOT_GRAPHS", 24))), *RARE_KINDS})


@pytest.mark.parametrize("seed", SEEDS)
def test_all_three_agree_on_every_layer(seed, tmp_path, monkeypatch):
    if seed % 3 == 0:
        monkeypatch.setattr(stages, "_ROOMY_WEIGHT_BYTES", 0)
    network = random_graph(seed)
    images = hard_images(network.signature.image_shape, seed)[[0, 2, 3]]
    model, names = (
        network_to_onnx(network),
        list(map(layer_output_name, range(len(network.layers)))),
    )
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    theirs = session.run(names, {"image": images.astype(np.float32)})
    for ours, other in zip(reference.layer_outputs(network, images), theirs, strict=True):
        np.testing.assert_array_equal(ours, other)

    # Half of the networks get little L1, so that they are cut into bands and tiles.
    for l1_limit in (1500, 3000, 8000, 20_000)[: 4 * (seed % 2)]:
        try:
            assert_build_agrees(network, tmp_path, images, l1_limit=l1_limit)
            return
        except DeckpilotError as error:
            if "does not fit L1" not in str(error):
                raise
    assert_build_agrees(network, tmp_path, images)
