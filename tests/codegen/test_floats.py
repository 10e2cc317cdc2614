"""The chip's software floats, compiled for this computer, against its own."""

import ctypes
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from deckpilot.gap8.toolchain import library_headers
from deckpilot.gap8.zig import host_library
from deckpilot.graph.tail import FUNCTIONS

EDGES = [0, 1e-45, 1e-39, 1.1754944e-38, 1e-20, 0.5, 1, 88.72, 88.73, 103, 105, 3.4028235e38]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(scope="module")
def apply():
    sources = {
        "floats.c": Path(__file__).with_name("floats_host.c").read_text(),
        "network_float.h": (files("deckpilot.codegen") / "c/network_float.h").read_text(),
    }
    library = host_library("floats", sources | library_headers(), "baseline")

    def run(name, *operands):
        results = np.empty(len(operands[0]), np.float32)
        arrays = (ctypes.c_void_p(a.ctypes.data) for a in (operands[0], operands[-1], results))
        library[f"all_{name}"](*arrays, len(results), operands[0][0].size)
        return results

    return run


@pytest.fixture(scope="module")
def pairs():
    """Any bits, everyday sizes, near neighbours, short numbers that round on a tie, and edges."""
    random, shape = np.random.default_rng(0), (2, 200_000)
    bits = random.integers(0, 2**32, shape, np.uint32)
    everyday = (random.normal(size=shape) * 2 ** random.uniform(-20, 9, shape)).astype("f")
    near = np.stack([bits[0], bits[0] ^ (bits[1] & 0x808000FF)])
    short = everyday.view(np.uint32) & 0xFFFFF800
    edges = np.array([*EDGES, np.inf, np.nan], "f")
    edges = np.reshape(np.meshgrid(*[np.concatenate([edges, -edges])] * 2), (2, -1))
    return np.hstack([bits.view("f"), everyday, near.view("f"), short.view("f"), edges])


@pytest.mark.parametrize("name", ["Add", "Sub", "Mul", "Div", "Neg", "Abs", "Sqrt"])
def test_arithmetic_has_the_same_bits(apply, pairs, name):
    operands = pairs[: FUNCTIONS[name].nin]
    ours, theirs = apply(name, *operands), FUNCTIONS[name](*operands)
    np.testing.assert_array_equal(ours, theirs)
    assert (np.signbit(ours) == np.signbit(theirs))[~np.isnan(theirs)].all()


def test_integers_round_to_the_nearest(apply, pairs):
    words = pairs[0].view(np.int32)
    for integers in (words, words >> 5, words >> 24):
        np.testing.assert_array_equal(apply("Cast", integers), integers.astype(np.float32))


@pytest.mark.parametrize(
    ("name", "absolute"),
    [
        ("Relu", 0),
        ("Exp", 2e-45),
        ("Sigmoid", 3e-39),
        ("Sin", 1e-8),
        ("Cos", 1e-8),
        ("Atan", 0),
        ("Log", 0),
    ],
)
def test_functions_are_within_a_few_roundings(apply, pairs, name, absolute):
    wanted = FUNCTIONS[name](pairs[0].astype(float)).astype(np.float32)
    np.testing.assert_allclose(apply(name, pairs[0]), wanted, rtol=4e-7, atol=absolute)


def test_sign(apply, pairs):
    np.testing.assert_array_equal(apply("Sign", pairs[0]), np.nan_to_num(np.sign(pairs[0])))


@pytest.mark.parametrize("width", [1, 2, 7, 120])
def test_sums_are_as_good_as_stepwise_ones(apply, pairs, width):
    x, y = (row[len(row) % width :].reshape(-1, width) for row in pairs)
    y = np.where(np.isfinite(y) & (abs(y) > 1e-37), y, 0)
    products = np.c_[np.full(len(x), 0.25), x.astype(float) * y]
    for ours, terms in (apply("ReduceSum", x), x.astype(float)), (apply("Dense", x, y), products):
        wanted, size = terms.sum(axis=1), abs(terms).sum(axis=1)
        fits, has_special = size < 3e38, ~np.isfinite(size)
        assert (abs(ours - wanted) <= 5e-7 * size + 1e-44)[fits].all()
        assert not np.isfinite(ours[has_special]).any()


def test_the_first_of_the_largest_wins(apply, pairs):
    rows = np.ascontiguousarray(pairs.T[~np.isnan(pairs).any(axis=0)][:600_000]).reshape(-1, 6)
    np.testing.assert_array_equal(apply("ArgMax", rows), rows.argmax(axis=1))
    ties = np.array([[-0.0, 0, -1], [1, np.nan, 2], [np.nan, 1, np.inf], [0, 3, 3]], "f")
    assert apply("ArgMax", ties).tolist() == [0, 2, 0, 1]
