"""Every operator through every one of its parts, at the edges of its kernel's tile."""

import numpy as np
import pytest

from agreement import assert_all_agree
from deckpilot.codegen.kernels import Kernel
from deckpilot.codegen.stages import lower
from deckpilot.graph.ops.channels import Channels
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.operator import Operator
from deckpilot.graph.ops.pixels import Pixels
from deckpilot.graph.requant import Requant
from deckpilot.graph.tensor import SUMS, UNSIGNED
from deckpilot.graph.window import Padding, Window
from random_graphs import Builder
from random_operators import MAKERS, POINT, conv, head

GENERAL = [kernel for kernel in Kernel.ALL if not kernel.IS_SPECIAL]


def edges(kernel):
    """One, and below, at and above the tile and several tiles."""
    sides = [(1, max(side - 1, 1), side, side + 1, 2 * side + 1, 4 * side) for side in kernel.TILE]
    return [(sides[0][n], sides[1][(n + 2) % 6], sides[2][5 - n]) for n in range(6)]


def test_each_operator_has_a_general_kernel_and_a_random_maker():
    assert {kernel.OPERATORS for kernel in GENERAL} == {(kind,) for kind in Operator.KINDS.values()}
    assert set(MAKERS) == set(Operator.KINDS.values())


SPECIAL_WINDOWS = {
    "pointwise": (POINT, False),
    "depthwise": (Window((3, 3), padding=Padding(1, 1, 1, 1)), True),
}


@pytest.mark.parametrize("name", SPECIAL_WINDOWS)
def test_special_convolutions_at_the_edges_of_their_tile(name, tmp_path):
    [kernel], builder, ends = [k for k in Kernel.ALL if name == k.NAME], Builder(1, (2, 16, 40)), []
    for channels, rows, columns in edges(kernel):
        source = conv(builder, builder.add(cropping(rows, columns), 0), POINT, channels)
        window, depthwise = SPECIAL_WINDOWS[name]
        ends.append(head(builder, conv(builder, source, window, depthwise=depthwise)))
    network = builder.network(ends)
    assert sum(type(stage.kernel) is kernel for stage in lower(network)) >= len(ends)
    assert_all_agree(network, tmp_path)


def test_depthwise_windows_that_pass_a_word_of_rows(tmp_path):
    builder, ends = Builder(2, (2, 14, 11)), []
    source = conv(builder, 0, POINT, 7)
    for rows, stride, top, bottom in [
        (5, 1, 2, 2),
        (5, 2, 2, 2),
        (5, 2, 1, 2),
        (6, 2, 0, 1),
        (7, 3, 3, 0),
        (7, 1, 3, 3),
        (9, 1, 4, 4),
    ]:
        window = Window((rows, 2), (stride, stride), Padding(top, 1, bottom, 0))
        ends.append(head(builder, conv(builder, source, window, depthwise=True)))
    network = builder.network(ends)
    kernels = [stage.kernel for stage in lower(network) if stage.kernel.NAME == "depthwise"]
    assert [kernel.leaving_rows for kernel in kernels] == [1, 1, 1, 2, 3, 0, 1]
    assert_all_agree(network, tmp_path)


@pytest.mark.parametrize(
    ("groups", "inputs", "outputs", "stages"),
    [(2, 17, 13, ["conv", "channels"]), (4, 7, 12, ["channels", "conv"])],
)
def test_groups_that_straddle_words_are_filled_up(tmp_path, groups, inputs, outputs, stages):
    builder, channels = Builder(3, (1, 7, 9)), groups * outputs
    weights = builder.arrays.integers(-128, 128, (channels, inputs, 3, 3), np.int8)
    requant = Requant(np.arange(channels) + 9, np.full(channels, 128 << 14), 14)
    source = conv(builder, 0, POINT, groups * inputs, UNSIGNED)
    grouped = builder.add(Conv("grouped", weights, Window((3, 3)), requant), source)
    network = builder.network([head(builder, grouped)])
    assert [s.kernel.NAME for s in lower(network) if s.name.startswith("grouped")] == stages
    assert_all_agree(network, tmp_path)


@pytest.mark.parametrize("is_padded", [False, True])
def test_a_first_layer_with_weights_beyond_int8_reads_the_image(tmp_path, is_padded):
    builder, source = Builder(4, (3, 10, 11)), 0
    if is_padded:
        source = builder.add(Pixels("pad", np.r_[-1, :10], np.r_[:11, -1, -1], fill=77), 0)
    weights = builder.arrays.integers(-100, 100, (6, 5, 3, 3), np.int8)
    weights[:, 3:] = 0
    weights[1, [2, 3, 4], 0, 1], weights[4, [2, 3], 2, 2] = (127, 127, 1), (-128, -127)
    twice = builder.add(Channels("twice", np.array([0, 1, 2, 2, 2])), source)
    requant = Requant(np.arange(6) + 20, np.full(6, 128 << 14), 14)
    first = builder.add(Conv("first", weights, Window((3, 3), (2, 2)), requant), twice)
    for picks in ([5, 0, 3, 3], [2, 1, 0]):
        first = builder.add(Channels("picks", np.array(picks)), first)
    network = builder.network([head(builder, first)])
    assert [stage.kernel.NAME for stage in lower(network)[:-1]] == ["patch", "channels"]
    assert_all_agree(network, tmp_path)


@pytest.mark.parametrize("inputs", [1, 2, 4])
def test_every_kind_of_first_convolution_pads_with_the_images_fill(tmp_path, inputs):
    builder, window = Builder(6, (4, 5, 6)), SPECIAL_WINDOWS["depthwise"][0]
    weights = builder.arrays.integers(-128, 128, (4, inputs, 3, 3), np.int8)
    requant = Requant(np.full(4, 20), np.full(4, 128 << 14), 14)
    first = Conv("first", weights, window, requant, inputs == 1, fill=(9, 128, 255, 0))
    assert_all_agree(builder.network([builder.add(first, 0)]), tmp_path)


def test_a_head_that_slides_over_the_image(tmp_path):
    builder = Builder(7, (5, 3, 2))
    sums = builder.add(Head("sums", builder.arrays.integers(-128, 128, (2, 5, 1, 1), np.int8)), 0)
    assert_all_agree(builder.network([sums]), tmp_path)


def test_a_whole_word_of_weights_beyond_int8(tmp_path):
    builder, weights = Builder(5, (1, 3, 9)), np.arange(100, 116, dtype=np.int8).reshape(2, 2, 1, 4)
    twice = builder.add(Channels("twice", np.array([0, 0])), 0)
    requant = Requant(np.array([9, 11]), np.array([0, 0]), 14)
    first = builder.add(Conv("first", weights, Window((1, 4)), requant), twice)
    assert_all_agree(builder.network([head(builder, first)]), tmp_path)


@pytest.mark.parametrize("kernel", GENERAL, ids=lambda kernel: kernel.NAME)
def test_at_the_edges_of_the_tile(kernel, tmp_path):
    """One network holds them all, side by side, since compiling takes the time."""
    builder, ends = Builder(0, (2, 16, 40)), []
    for channels, rows, columns in edges(kernel):
        corner = builder.add(cropping(rows, columns), 0)
        last = MAKERS[kernel.OPERATORS[0]](builder, conv(builder, corner, POINT, channels))
        ends.append(last if builder.tensors[last].bounds == SUMS else head(builder, last))
    network = builder.network(ends)
    assert kernel in {type(stage.kernel) for stage in lower(network)}
    assert_all_agree(network, tmp_path)


def cropping(rows, columns):
    return Pixels("corner", np.arange(rows), np.arange(columns))


@pytest.mark.parametrize("base", [Operator, Kernel])
def test_a_missing_part_fails_as_the_class_is_defined(base):
    with pytest.raises(TypeError, match="Unfinished lacks"):
        type("Unfinished", (base,), {})
