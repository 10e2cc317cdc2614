"""Each kernel at the edges of its blocks and tiles, on the simulator against the reference."""

import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from agreement import assert_build_agrees
from deckpilot.codegen.kernels.blocks import BLOCK_PIXELS
from deckpilot.codegen.kernels.stem import StemKernel
from deckpilot.codegen.layout import GROUP
from deckpilot.codegen.plan import plan_l1
from deckpilot.codegen.stages import lower
from deckpilot.errors import DeckpilotError
from deckpilot.gap8.chip import CORES, L1_FREE_BYTES
from networks import conv, hard_images, pool, random_network

few = settings(max_examples=10, phases=[Phase.generate])


def around(size):
    """Below, at and above one block and several."""
    return st.sampled_from([1, size - 1, size, size + 1, 2 * size, 3 * size + 1, 4 * size])


@st.composite
def windows(draw, largest=5):
    size = draw(st.tuples(st.integers(1, largest), st.integers(1, largest)))
    stride = draw(st.tuples(st.integers(1, 3), st.integers(1, 3)))
    return size, stride, draw(st.tuples(*(st.integers(0, side - 1) for side in size * 2)))


def input_size(outputs, window):
    size, stride, padding = window
    sides = tuple(
        (outputs[n] - 1) * stride[n] + size[n] - padding[n] - padding[n + 2] for n in (0, 1)
    )
    assume(min(sides) > 0)
    return sides


def check(factory, shape, specs, outputs=4, **options):
    network = random_network(shape, specs, outputs)
    return assert_build_agrees(network, factory.mktemp("build"), hard_images(shape), **options)


@few
@given(around(CORES), around(BLOCK_PIXELS), around(GROUP), around(GROUP), windows())
def test_convolution(tmp_path_factory, rows, columns, inputs, outputs, window):
    shape = (1, *input_size((rows, columns), window))
    check(tmp_path_factory, shape, [conv(inputs, 1), conv(outputs, *window)])


@few
@given(around(CORES), around(BLOCK_PIXELS), st.integers(1, 5), around(GROUP), windows(7))
def test_convolution_of_the_image(tmp_path_factory, rows, columns, inputs, outputs, window):
    shape = (inputs, *input_size((rows, columns), window))
    check(tmp_path_factory, shape, [conv(outputs, *window)])


@few
@given(around(CORES), around(4), st.sampled_from([1, 1, 2, 3]), around(GROUP), windows(), st.data())
def test_convolution_fused_with_pooling(
    tmp_path_factory, rows, columns, inputs, outputs, window, data
):
    pooled = data.draw(st.sampled_from([(2, 2), (1, 2), (2, 1), (3, 2)]))
    extra = data.draw(st.integers(0, 1))  # a row and a column that the pooling may drop
    shape = (inputs, *input_size((rows * pooled[0] + extra, columns * pooled[1] + extra), window))
    specs = [conv(outputs, *window), pool(pooled)]
    assume(isinstance(lower(random_network(shape, specs))[0].kernel, StemKernel))
    check(tmp_path_factory, shape, specs)


@few
@given(around(CORES), around(4), around(GROUP), windows(3), st.booleans())
def test_pooling(tmp_path_factory, rows, columns, channels, window, of_image):
    shape = (channels, *input_size((rows, columns), window))
    before = [] if of_image else [conv(channels, 1), conv(channels, 1)]
    check(tmp_path_factory, shape, [*before, pool(*window)])


@few
@given(st.integers(1, 5), around(CORES), around(4), around(GROUP), st.booleans())
def test_head(tmp_path_factory, channels, rows, columns, outputs, of_image):
    specs = [] if of_image else [conv(channels, 1)]
    check(tmp_path_factory, (channels, rows, columns), specs, outputs)


@few
@given(st.integers(17, 41), st.integers(9, 24), st.integers(5, 40), st.integers(4000, 12000))
def test_bands_and_weight_tiles(tmp_path_factory, rows, columns, channels, l1_limit):
    shape = (1, rows * 2, columns * 2)
    specs = [conv(12, 3), pool(), conv(channels, 3), pool(3, 1, 1), conv(channels + 3, 3, 2)]
    network = random_network(shape, specs)
    try:
        plan_l1(lower(network), 64, l1_limit)
    except DeckpilotError:
        assume(False)
    manifest = check(tmp_path_factory, shape, specs, l1_limit=l1_limit)
    assert manifest.l1_bytes <= l1_limit
    assert any(stage.bands > 1 for stage in manifest.stages)


@pytest.mark.parametrize(
    ("shape", "specs", "outputs"),
    [
        pytest.param((1, 3, 13), [conv(300, 1), conv(6, 3, 2)], 4, id="pixels far apart"),
        pytest.param((1, 2, 7), [conv(4, 1), conv(700, 1)], 4, id="outputs far apart"),
        pytest.param((3, 9, 700), [conv(4, 3), pool()], 4, id="rows too long to fuse"),
        pytest.param((1, 8, 8), [conv(130, 5, 2), pool()], 4, id="long fused weights"),
        pytest.param((1, 6, 6), [conv(8, 3), conv(50, 6, 1, 0), conv(9, 1)], 70, id="dense layers"),
        pytest.param((1, 100, 130), [conv(4, 3)], 1, id="head larger than L1"),
    ],
)
def test_unusual_shapes(tmp_path_factory, shape, specs, outputs):
    check(tmp_path_factory, shape, specs, outputs)


@pytest.mark.parametrize(
    ("shape", "specs"),
    [
        ((1, 8, 324), [conv(32), conv(32), pool()]),
        ((1, 12, 12), [conv(64), conv(8, 12, padding=0)]),
    ],
    ids=["a whole sensor row", "a hidden layer of 9,216 inputs"],
)
def test_layers_too_large_for_two_slots_take_turns(tmp_path_factory, shape, specs):
    plan = plan_l1(lower(random_network(shape, specs)), 64, L1_FREE_BYTES)
    assert plan[1].tiling.slots == 1
    check(tmp_path_factory, shape, specs)


@pytest.mark.parametrize(
    ("shape", "specs"),
    [
        ((1, 3, 5), [conv(64, 1), conv(64, 3)]),
        ((1, 12, 12), [conv(64), conv(8, 12, padding=0)]),
        ((1, 8, 324), [conv(4, 1), conv(128, 1), conv(4, 1)]),
    ],
    ids=["prefetched weights", "a tile of weights", "a band"],
)
def test_transfers_too_long_for_one_command_are_split(tmp_path_factory, shape, specs):
    stages = lower(random_network(shape, specs))
    assert max(max(len(s.weights), s.output.size // shape[1]) for s in stages) > 2**15
    check(tmp_path_factory, shape, specs)
