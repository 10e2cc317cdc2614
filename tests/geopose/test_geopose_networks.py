from dataclasses import replace

import numpy as np
import pytest
import torch

from deckpilot.geopose.networks import Autoencoder, Design, GeoposeNet, HeightNetwork, PoseNetwork
from deckpilot.geopose.recipes import PRESETS
from deckpilot.geopose.tasks import Loss
from deckpilot.geopose.tiling import predict_heights, predict_pose
from deckpilot.geopose.training import stretch_line
from deckpilot.train.optimisers import Optimiser

PAPER = PRESETS["paper"]


@pytest.mark.parametrize(
    ("kind", "parameters", "side"),
    [
        (Autoencoder, 16_823_107, 256),
        (HeightNetwork, 23_960_481, 32),
        (PoseNetwork, 7_074_450, 256),
    ],
)
def test_the_papers_networks_have_its_sizes_and_take_a_step(kind, parameters, side):
    torch.manual_seed(0)
    network = kind(PAPER.design(PAPER.pose))
    assert sum(p.numel() for p in network.parameters() if p.requires_grad) == parameters
    optimiser, first = Optimiser(network, PAPER.pose.schedule), next(network.parameters())
    before = first.detach().clone()
    loss = Loss(network, as_published=True)(255 * torch.rand(1, 4, side, side), torch.ones(1, 2))
    loss.backward()
    optimiser.step(PAPER.pose.schedule.learning_rate)
    assert all(p.grad is not None and p.isfinite().all() for p in network.parameters())
    assert not torch.equal(first, before)


@pytest.mark.parametrize(("inputs", "unseen"), [("rgb", np.s_[:, 3]), ("heights", np.s_[:, :3])])
def test_the_ablation_hides_what_it_says(inputs, unseen):
    network = PoseNetwork(Design(0.1, 64, inputs=inputs, circular=True)).eval()
    planes = 255 * torch.rand(1, 4, 64, 64)
    before = network(planes)
    planes[unseen] = 0
    assert torch.equal(network(planes), before)
    assert not torch.equal(network(0 * planes), before)


def test_holes_in_the_heights_teach_nothing():
    loss, planes = Loss(HeightNetwork(Design(0.01)), False).eval(), torch.rand(1, 4, 16, 16)
    planes[:, 3:] = loss.network(planes[:, :3]).detach()
    planes[:, 3, :8] = torch.nan
    assert loss(planes, None).item() == pytest.approx(0, abs=1e-9)


def test_timid_scales_are_stretched_but_constant_ones_are_not():
    true = np.array([0.2, 0.6, 1.0])
    assert stretch_line(0.6 + (true - 0.6) / 1.25, true) == pytest.approx((1.25, -0.15))
    assert stretch_line([0.5] * 3, true) == pytest.approx((1, 0.1))


class Fake(GeoposeNet):
    def __init__(self, answer):
        super().__init__(replace(Design(), crop=96, circular=True))
        self.weight, self.forward = torch.nn.Parameter(torch.ones(1)), answer


@pytest.mark.parametrize("shape", [(1, 1), (50, 200), (96, 96), (333, 97)])
def test_tiles_cover_an_image_of_any_size(shape):
    rgb = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    np.testing.assert_allclose(predict_heights(Fake(lambda x: x[:, :1]), rgb), rgb[..., 0], 1e-5)


def test_tiles_that_disagree_leave_no_seam():
    network = Fake(lambda x: torch.arange(len(x)).float().view(-1, 1, 1, 1).expand(-1, 1, 96, 96))
    heights = predict_heights(network, np.zeros((96, 400, 3), np.uint8))
    assert np.ptp(heights) == pytest.approx(4)
    assert abs(np.diff(heights)).max() < 0.15


def test_an_unsure_tile_hardly_votes():
    network = Fake(lambda _: torch.tensor([[1.0, -1, 0], [0.2, 0, 0.01]]))
    pose = predict_pose(network, np.zeros((96, 192, 3), np.uint8), np.zeros((96, 192), np.float32))
    assert pose == pytest.approx((1, 1.5 * np.pi), abs=0.02)
