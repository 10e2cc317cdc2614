import pytest
import torch

from deckpilot.train.muon import Muon


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(16, 12, 3, 3), (40, 12, 1, 1)])
def test_steps_as_torch_does(shape, precision):
    torch.manual_seed(0)
    start = torch.randn(shape)
    weight, matrix = torch.nn.Parameter(start.clone()), torch.nn.Parameter(start.flatten(1).clone())
    ours = Muon([weight], 0.05, precision)
    ours.param_groups[0]["lr"] = 0.01
    theirs = torch.optim.Muon([matrix], 0.01, 0.05, adjust_lr_fn="match_rms_adamw")
    for _ in range(4):
        weight.grad = torch.randn(shape)
        matrix.grad = weight.grad.flatten(1).clone()
        ours.step()
        theirs.step()
    moved = matrix - start.flatten(1)
    assert (weight.flatten(1) - matrix).norm() < 0.03 * moved.norm()
