from dataclasses import replace

import numpy as np
import pytest

from agreement import assert_build_agrees
from deckpilot.codegen.pruning import pruned
from deckpilot.graph.window import Padding, Window
from networks import hard_images
from random_graphs import Builder
from random_operators import POINT, conv, head

SAME = Window((3, 3), padding=Padding(1, 1, 1, 1))


def with_idle_channels(seed):
    """Each dense layer gives some constants, of which half are 0, and ignores some inputs."""
    builder, tensor = Builder(seed, (1, 7, 9)), 0
    for window, depthwise in [(SAME, 0), (SAME, 1), (POINT, 0), (POINT, 1), (SAME, 0), (POINT, 0)]:
        tensor = conv(builder, tensor, window, None if depthwise else 13, depthwise=depthwise > 0)
        layer, arrays = builder.layers[-1], builder.arrays
        is_constant, is_zero, is_unread = arrays.random((3, 13)) < [[0.4], [0.5], [0.15]]
        weights = layer.weights * ~is_constant[:, None, None, None]
        if weights.shape[1] == 13:
            weights[:, is_unread] = 0
        requant = replace(layer.requant, b=layer.requant.b * ~(is_constant & is_zero))
        builder.layers[-1] = replace(layer, weights=weights, requant=requant)
    return builder.network([head(builder, tensor)])


def test_results_stay_the_same_with_fewer_channels():
    shares = []
    for network in map(with_idle_channels, range(40)):
        images, narrow = hard_images(network.signature.image_shape), pruned(network)
        np.testing.assert_array_equal(*(n.layer_outputs(images)[-1] for n in (network, narrow)))
        shares.append(narrow.macs / network.macs)
    assert np.median(shares) < 0.8


@pytest.mark.parametrize("fuse", [True, False])
def test_a_build_leaves_them_out_unless_it_is_for_debugging(tmp_path, fuse):
    network = with_idle_channels(2)
    manifest = assert_build_agrees(network, tmp_path, hard_images((1, 7, 9)), fuse=fuse)
    assert (sum(stage.macs for stage in manifest.stages) < network.macs) == fuse
