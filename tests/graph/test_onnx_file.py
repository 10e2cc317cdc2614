import numpy as np
import onnx
import pytest
import torch

from deckpilot.graph.onnx import file as onnx_file
from deckpilot.graph.onnx.file import describe, is_integer_model, load_onnx, save_onnx, signature_of
from deckpilot.graph.onnx.session import Session
from deckpilot.graph.signature import POSE, Quantity, Signature
from front_end import SMALL, every_feature, export, no_states, refused, scenes


@pytest.fixture
def model():
    return export(every_feature(), SMALL, states=2, output_names=["pose", "seen"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def test_a_foreign_graph_shows_its_signature_and_runs(model):
    signature = signature_of(model)
    assert signature.image_shape == SMALL
    assert [state.name for state in signature.states] == ["state_0", "state_1"]
    assert [output.name for output in signature.outputs] == ["pose_0", "pose_1", "pose_2", "seen"]
    images, states = scenes(3, SMALL), np.arange(6, dtype=np.float32).reshape(3, 2)
    expected = every_feature().eval()(torch.tensor(images).float(), torch.tensor(states))
    outputs = Session(model).run(images, states)
    np.testing.assert_allclose(outputs, torch.cat(expected, 1).detach(), atol=1e-5)
    with refused("'state_0'"):
        Session(model).run(images, no_states(images))


def test_another_projects_file_runs(shared):
    model = load_onnx(shared / "data/dronet/dronet_v2_himax.onnx")
    assert not is_integer_model(model)
    images = scenes(2, (1, 200, 200))
    assert Session(model).run(images, no_states(images)).shape == (2, 2)


def test_the_recorded_signature_survives_a_file(model, path):
    signature = Signature(SMALL, (Quantity("höhe", "m"), Quantity('"')), POSE)
    describe(model, signature)
    save_onnx(model, path)
    assert signature_of(load_onnx(path)) == signature


def image_dims(model):
    return model.graph.input[0].type.tensor_type.shape.dim


def record(key, value):
    return lambda model: onnx.helper.set_model_props(model, {f"deckpilot.{key}": value})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (record("format", "99"), "upgrade deckpilot"),
        (record("signature", "[]"), "metadata is damaged"),
        (lambda model: describe(model, Signature(SMALL, (), POSE)), "does not describe"),
        (lambda model: setattr(image_dims(model)[0], "dim_value", 8), "batch of 1"),
        (lambda model: setattr(image_dims(model)[2], "dim_param", "rows"), "no fixed size"),
        (lambda model: setattr(image_dims(model)[2], "dim_value", 10**7), "smaller input"),
        (lambda model: image_dims(model).add(dim_value=1), "up to 3 more axes"),
        (lambda model: model.graph.node.pop(0), "not valid ONNX"),
        (lambda model: model.graph.node.extend([onnx.NodeProto()] * 5000), "5000 nodes"),
    ],
)
def test_unusable_models(model, path, change, cause):
    change(model)
    save_onnx(model, path)
    with refused(path, cause):
        load_onnx(path)


def test_truncated_huge_and_missing_files(model, path):
    with refused(path, "no such file"):
        load_onnx(path)
    save_onnx(model, path)
    for size, cause in ((999, "truncated"), (0, "empty"), (onnx_file.MAX_BYTES + 1, "256 MiB")):
        with path.open("r+b") as file:
            file.truncate(size)
        with refused(path, cause):
            load_onnx(path)


def test_weights_in_a_side_file_are_read_only_from_the_models_folder(model, path):
    images, states = scenes(1, SMALL), np.ones((1, 2), np.float32)
    expected = Session(model).run(images, states)
    onnx.save(model, path, save_as_external_data=True, location="weights.data")
    np.testing.assert_array_equal(Session(load_onnx(path)).run(images, states), expected)

    moved = path.parent / "inner/model.onnx"
    for location in ("weights.data", "../weights.data", str(path.with_name("weights.data"))):
        for tensor in model.graph.initializer:
            for entry in tensor.external_data:
                if entry.key == "location":
                    entry.value = location
        save_onnx(model, moved)
        with refused(moved, "keep the two files together"):
            load_onnx(moved)
