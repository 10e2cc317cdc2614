from dataclasses import replace

import numpy as np
import pytest

import random_operators
from agreement import assert_build_agrees
from deckpilot.codegen.build import build
from deckpilot.codegen.manifest import Manifest
from deckpilot.errors import DeckpilotError
from deckpilot.gap8.program import Program
from deckpilot.graph import tail
from deckpilot.graph.ir import Network
from deckpilot.graph.ops.pixels import Pixels
from deckpilot.graph.requant import Requant
from deckpilot.graph.signature import Quantity, Signature
from networks import conv, hard_images, pool, random_network
from random_graphs import Builder

SHAPE = (1, 12, 12)


@pytest.fixture
def network():
    return random_network(SHAPE, [conv(4), pool(), conv(6)])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_same_model_gives_the_same_bytes(network, tmp_path):
    for name in ("one", "a folder with spaces/two"):
        build(network, tmp_path / name)
    assert contents(tmp_path / "one") == contents(tmp_path / "a folder with spaces/two")


def test_names_cannot_become_code(network, tmp_path):
    attack = '*/ int injected; /*\n#error injected\\\n??/ {{ 7 * 7 }} "\x00\u202e'
    renamed = replace(
        network,
        layers=tuple(replace(layer, name=attack) for layer in network.layers),
        signature=replace(network.signature, outputs=(Quantity(attack, attack),) * 4),
    )
    build(network, tmp_path / "plain")
    build(renamed, tmp_path / "renamed")
    # Kernels are named after their layers, so only the symbols may differ.
    plain, other = (Program.load(tmp_path / name / "bench.elf") for name in ("plain", "renamed"))
    assert plain.segments == other.segments


def test_every_float_step(network, tmp_path):
    random = np.random.default_rng(1)
    steps = (
        tail.Constant(np.array([2**-17], np.float32)),  # 2
        tail.Binary("Mul", tail.RESULTS, 2),
        tail.Dense(tail.STATES, *(random.normal(size=s).astype("f") for s in [(11, 2), 11])),
        tail.Unary("Relu", 4),  # 5
        tail.Slice(5, 3, 7),
        tail.Binary("Sub", 3, 6),
        tail.Slice(tail.STATES, 1, 2),  # 8
        tail.Unary("Sin", 8),
        tail.Unary("Cos", 8),
        tail.Binary("Div", 7, 10),  # 11
        tail.Unary("Neg", 11),
        tail.Unary("Sigmoid", 12),
        tail.Binary("Add", 9, 13),  # 14
        tail.Unary("Atan", 4),
        tail.Unary("Exp", 15),
        tail.Unary("Abs", 4),  # 17
        tail.Unary("Sqrt", 17),
        tail.Unary("Sign", 4),
        tail.Reduce("ReduceSum", 4),  # 20
        tail.Reduce("ReduceMax", 4),
        tail.Unary("Log", 16),
        tail.Concat((14, 11, tail.STATES, 15, 16, 18, 19, 20, 21, 22)),
    )
    signature = Signature(SHAPE, (Quantity("a"), Quantity("b")), (Quantity("out"),) * 67)
    network = replace(network, signature=signature, tail=tail.Tail(steps))
    assert_build_agrees(network, tmp_path, hard_images(SHAPE), states=[-0.7, 0.4])


def random_tail(random, results):
    """Every value is used, some as they are and some through slices and reductions."""
    steps, sizes = [], [results, 2]

    def add(step):
        steps.append(step)
        sizes[:] = tail.Tail(tuple(steps)).sizes(results, 2)
        return len(sizes) - 1

    def constant(size):
        uniform = np.full(size, random.choice([0, 1, 0.5]))
        return add(tail.Constant(random.choice([uniform, random.normal(size=size)]).astype("f")))

    values = [add(tail.Binary("Mul", tail.RESULTS, add(tail.Constant(np.float32([2**-7]))))), 1]
    for _ in range(80):
        x = values[-min(len(values), random.geometric(0.2))] if random.random() < 0.8 else values[0]
        size, start = sizes[x], int(random.integers(sizes[x]))
        partner = random.choice([v for v in values if sizes[v] in (1, size)])
        parts = int(random.choice([n for n in (1, 2, 3, 9) if not size % n]))
        weights = (random.normal(size=shape).astype("f") / size for shape in [(9, size), 9])
        options = [
            tail.Unary(str(random.choice(["Relu", "Neg", "Abs"])), x),
            tail.Binary(str(random.choice(["Add", "Sub"])), x, int(partner)),
            tail.Binary(str(random.choice(["Add", "Mul"])), x, constant(size)),
            tail.Slice(x, start, int(random.integers(start, size)) + 1),
            tail.Reduce("ReduceMax", x, parts),
            tail.Gather(x, random.integers(size, size=9)),
            tail.Concat((x, constant(3), tail.STATES)),
            tail.Dense(x, *weights),
        ]
        values.append(add(options[random.choice(8, p=np.array([3, 4, 4, 3, 2, 1, 1, 1]) / 19)]))
    peak = add(tail.Reduce("ReduceMax", values[0]))
    powers = add(tail.Unary("Exp", add(tail.Binary("Sub", values[0], peak))))
    values.append(add(tail.Binary("Div", powers, add(tail.Reduce("ReduceSum", powers)))))
    values += [add(tail.Reduce(name, values[0], 2)) for name in ("ArgMax", "ReduceMax")]
    read = {value for step in steps for value in tail.operands(step)}
    add(tail.Concat(tuple(value for value in values if value not in read)))
    return tail.Tail(tuple(steps)), sizes[-1]


@pytest.mark.parametrize("seed", range(2))
def test_random_tails(tmp_path, seed):
    layers = (Pixels("copy", np.arange(6), np.arange(9)),)
    program, outputs = random_tail(np.random.default_rng(seed), 54)
    signature = Signature((1, 6, 9), (Quantity("a"), Quantity("b")), (Quantity("out"),) * outputs)
    network = Network(signature, layers, program, ends=(1,))
    assert_build_agrees(network, tmp_path, hard_images((1, 6, 9))[:1], states=[-0.7, 0.4])


@pytest.mark.parametrize("of_bytes", [False, True])
def test_a_long_softmax_stays_in_integers(tmp_path, of_bytes):
    network, random = random_network((1, 2, 2), [conv(8, 1)], outputs=77), np.random.default_rng(0)
    scale, bias = random.uniform(1e-5, 2e-4, 77), random.normal(0, 3, 77)
    if of_bytes:
        scale, bias = np.full(77, 0.13), np.full(77, -12.48)
        copy = Pixels("copy", np.arange(77) % 2, np.arange(1))
        network = replace(network, layers=(copy,), ends=(1,))
    steps = (
        *(tail.Reduce("ReduceMax", tail.RESULTS), tail.Binary("Sub", tail.RESULTS, 2)),
        *(tail.Unary("Exp", 3), tail.Reduce("ReduceSum", 4), tail.Binary("Div", 4, 5)),
    )
    program = tail.Tail(steps).after_scaling(scale.astype("f"), bias.astype("f"))
    assert_build_agrees(replace(network, tail=program), tmp_path, hard_images((1, 2, 2))[:1])
    assert "keep_power" in (tmp_path / "network.c").read_text()


def test_possible_overflow_is_refused(network, tmp_path):
    first = network.layers[0]
    risky = replace(first, requant=Requant(np.full(4, 2**50), first.requant.b, 24))
    with pytest.raises(DeckpilotError, match=r"'conv0'.*overflow"):
        build(replace(network, layers=(risky, *network.layers[1:])), tmp_path / "out")


def test_too_large_for_l2_names_the_layer_and_leaves_nothing(tmp_path):
    builder = Builder(0, (1, 200, 200))
    dense = builder.network([random_operators.conv(builder, 0, random_operators.POINT, 16)])
    with pytest.raises(DeckpilotError, match=r"not fit L2.*[\d,]+ bytes are lacking.*'layer0'"):
        build(dense, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_users_files_are_kept(network, tmp_path):
    (tmp_path / "network.c").write_text("mine")
    with pytest.raises(DeckpilotError, match="already holds other files"):
        build(network, tmp_path)
    assert contents(tmp_path) == {"network.c": b"mine"}

    manifest = build(network, tmp_path / "out")
    (tmp_path / "out/notes.txt").write_text("mine")
    build(network, tmp_path / "out")
    assert (tmp_path / "out/notes.txt").read_text() == "mine"
    assert Manifest.load(tmp_path / "out") == manifest


@pytest.mark.parametrize(
    ("text", "cause"), [('{"format": 99}', "upgrade"), ("[1", "damaged"), ("[]", "damaged")]
)
def test_bad_manifests(tmp_path, text, cause):
    (tmp_path / "build.json").write_text(text)
    with pytest.raises(DeckpilotError, match=cause):
        Manifest.load(tmp_path)
