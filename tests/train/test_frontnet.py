import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from deckpilot.geometry import reductions
from deckpilot.graph.onnx.file import signature_of
from deckpilot.graph.onnx.session import Session
from deckpilot.train.checkpoint import load_checkpoint
from deckpilot.train.export import to_onnx
from deckpilot.train.frontnet import Architecture, Frontnet, untrained
from front_end import load_input, no_states, refused, scenes

ROW, COLUMN = np.indices((96, 160))
FORMULAS = {
    "synthetic_const128": 0 * ROW + 128,
    "synthetic_ramp": (COLUMN + ROW) % 256,
    "synthetic_checker": 255 * ((ROW // 8 + COLUMN // 8) % 2),
    "synthetic_hash": (7 * ROW**2 + 13 * COLUMN**2 + 31 * ROW * COLUMN + 5 * ROW + 3 * COLUMN)
    % 256,
}
STATEFUL = Architecture("160x16", stateful=True)


@pytest.mark.parametrize("variant", ["160x32", "160x16", "80x32"])
def test_published_checkpoints_give_their_authors_outputs(shared, variant):
    data = shared / "data"
    expected = json.loads((data / "frontnet/expected.json").read_text())["outputs"]
    expected = expected[f"Frontnet{variant}"]
    model = load_checkpoint(data / f"frontnet/Frontnet{variant}.pt")
    assert model.architecture == Architecture(variant)
    shape = model.signature.image_shape
    images = np.stack(
        [
            reductions(FORMULAS[name][None].astype(np.uint8))[variant == "80x32"]
            if name in FORMULAS
            else load_input(data / f"frames/{name}.pgm", shape)
            for name in expected
        ]
    )
    in_torch = model(torch.tensor(images).float()).detach()
    exported = Session(to_onnx(model)).run(images, no_states(images))
    for outputs in (in_torch, exported):
        np.testing.assert_allclose(outputs, list(expected.values()), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("variant", "published"), [("160x32", 304_356), ("160x16", 78_452), ("80x32", 299_748)]
)
def test_parameter_counts(variant, published):
    for stateful in (False, True):
        parameters = Frontnet(Architecture(variant, stateful)).parameters()
        assert sum(map(torch.numel, parameters)) == published + 120 * stateful


def test_untrained_is_seeded_and_responds_to_image_and_pitch():
    state = torch.get_rng_state()
    model, again, other = (untrained(STATEFUL, seed) for seed in (1, 1, 2))
    assert torch.equal(state, torch.get_rng_state())
    images, level = torch.tensor(scenes(8, (1, 96, 160))).float(), torch.zeros(8)
    outputs = model(images, level)
    assert torch.equal(outputs, again(images, level))
    assert not torch.equal(outputs, other(images, level))
    assert outputs.std(dim=0).min() > 0.05
    assert (outputs - model(images, level + 0.3)).abs().max() > 1e-4


def test_export_is_quiet_repeatable_and_takes_any_batch(capfd, recwarn):
    model = untrained(STATEFUL, 0).train()
    exported = to_onnx(model)
    assert model.training
    assert capfd.readouterr() == ("", "")
    assert not recwarn
    assert exported.SerializeToString() == to_onnx(model).SerializeToString()
    assert signature_of(exported) == STATEFUL.signature
    onnx.checker.check_model(exported, full_check=True)

    images, pitch = scenes(3, (1, 96, 160)).astype(np.float32), np.float32([[-0.3], [0], [0.2]])
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    (outputs,) = session.run(["output"], {"image": images, "pitch": pitch})
    expected = model.eval()(torch.tensor(images), torch.tensor(pitch)).detach()
    np.testing.assert_allclose(outputs, expected, atol=1e-4)


def test_missing_pitch_and_unknown_variant():
    with refused("pitch"):
        Frontnet(STATEFUL)(torch.zeros(2, 1, 96, 160))
    with refused("'320x8'", "160x32"):
        Architecture("320x8")
