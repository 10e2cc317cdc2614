"""Checks that a build gives the reference's numbers."""

import numpy as np

from deckpilot.codegen.build import BuildOptions, build
from deckpilot.evaluate.bench import Bench
from deckpilot.graph import reference


def assert_build_agrees(network, folder, images, states=(), **options):
    """Builds, then compares every layer's integers and the float outputs. Returns the manifest."""
    manifest = build(network, folder, BuildOptions(**options))
    bench, states = Bench(folder), np.array(states, np.float32)
    for image in images:
        expected = reference.layer_outputs(network, image[None])
        for layer, values in bench.layer_outputs(image, states).items():
            np.testing.assert_array_equal(values, expected[layer][0], f"layer {layer}")
    np.testing.assert_allclose(
        bench.run(images[0], states).output,
        reference.run(network, images[:1], states[None])[0],
        rtol=1e-6,
        atol=1e-5,
    )
    return manifest
