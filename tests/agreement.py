"""Checks that a build gives the reference's numbers."""

import numpy as np
import onnx
import onnxruntime

from deckpilot.codegen.build import BuildOptions, build
from deckpilot.evaluate.bench import Bench
from deckpilot.graph.onnx.floats import in_floats
from deckpilot.graph.onnx.write import layer_output_name, network_to_onnx
from networks import hard_images


def assert_build_agrees(network, folder, images, states=(), **options):
    """Builds, then compares every layer's integers and the float outputs. Returns the manifest."""
    manifest = build(network, folder, BuildOptions(**options))
    bench, states = Bench(folder), np.array(states, np.float32)
    for image in images:
        expected = network.layer_outputs(image[None])
        for layer, values in bench.layer_outputs(image, states).items():
            np.testing.assert_array_equal(values, expected[layer][0], f"layer {layer}")
    np.testing.assert_allclose(
        bench.run(images[0], states).output,
        network.run(images[:1], states[None])[0],
        rtol=1e-6,
        atol=1e-5,
    )
    return manifest


def assert_all_agree(network, folder, seed=0, **options):
    """NumPy, onnxruntime and the simulator, on every layer."""
    images = hard_images(network.signature.image_shape, seed)[[0, 2, 3]]
    model, names = (
        network_to_onnx(network),
        list(map(layer_output_name, range(len(network.layers)))),
    )
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    theirs = session.run(names, {"image": images.astype(np.float32)})
    for ours, other in zip(network.layer_outputs(images), theirs, strict=True):
        np.testing.assert_array_equal(ours, other)
    quick = onnxruntime.InferenceSession(in_floats(model).SerializeToString(), settings)
    for ours, other in zip(quick.run(names, {"image": images.astype("f")}), theirs, strict=True):
        np.testing.assert_array_equal(ours, other)
    return assert_build_agrees(network, folder, images, **options)
