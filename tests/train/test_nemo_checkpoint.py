import numpy as np
import pytest
import torch

from deckpilot.evaluate.models import load_network
from deckpilot.train.checkpoint import load_checkpoint
from front_end import load_folder, no_states, refused

CHECKPOINT = "data/frontnet/Frontnet160x32.Q.pt"
NEMO_OUTPUT_STEP = 2.469e-5  # NEMO reports it beside the file that it exports


def test_float_model_is_near_nemos_own_integer_export(shared):
    model = load_checkpoint(shared / CHECKPOINT)
    network = load_network(shared / "data/nemo/frontnet160x32_q.onnx")
    shape = network.signature.image_shape
    images = np.vstack(
        [load_folder(shared / "data" / kind, shape) for kind in ("frames", "streets")]
    )
    with torch.no_grad():
        unbiased = (model(torch.tensor(images).float()) - model.fc.bias).numpy()
    integers = network.run(images, no_states(images))
    assert np.abs(unbiased - integers * NEMO_OUTPUT_STEP).mean(axis=0).max() < 0.025


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content.pop("precision"),
        lambda content: content["precision"]["fc"].update(W_bits=10**9),
        lambda content: content["state_dict"].pop("conv.W_beta"),
        lambda content: content["state_dict"].update({"relu1.alpha": torch.ones(3)}),
    ],
)
def test_incomplete_checkpoint_is_refused(shared, tmp_path, damage):
    content = torch.load(shared / CHECKPOINT, map_location="cpu")
    damage(content)
    torch.save(content, tmp_path / "model.Q.pt")
    with refused("model.Q.pt", "as NEMO saves one"):
        load_checkpoint(tmp_path / "model.Q.pt")
