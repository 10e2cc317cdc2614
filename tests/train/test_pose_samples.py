import numpy as np
import pytest
import torch
from torch.nn import functional

from deckpilot import geometry
from deckpilot.data.augment import augment
from deckpilot.data.dataset import Dataset, Label, write_labels
from deckpilot.data.store import FrameStore
from deckpilot.train import heads
from deckpilot.train.frontnet import Architecture, untrained
from deckpilot.train.pooled_conv import pooled_conv
from deckpilot.train.pose_loss import PoseLoss
from deckpilot.train.pose_samples import PoseSamples, narrowed

GEOMETRIC = Architecture(geometric=True, cells=True, presence=True)


@pytest.fixture(scope="module")
def dots(tmp_path_factory):
    """Frames that are black but for a white square on the head; every fifth is empty."""
    folder, random, labels = tmp_path_factory.mktemp("dots"), np.random.default_rng(0), []
    for index in range(50):
        pose = random.uniform((1.5, -0.8, -0.7, -3), (3, 0.8, 0.7, 3)) if index % 5 else None
        pitch, roll = random.uniform(-0.25, 0.25, 2)
        image = np.zeros((160, 160), np.uint8)
        if pose is not None:
            row, column = (round(float(at)) for at in geometry.project(pose[:3], pitch, roll))
            image[row - 2 : row + 2, column - 2 : column + 2] = 255
        np.save(folder / f"{index}.npy", image)
        labels.append(Label(f"{index}.npy", pose, pitch, roll, str(index), ""))
    write_labels(folder, labels, {})
    return FrameStore(Dataset(folder), folder)


def draw(store, architecture, **options):
    samples = PoseSamples(store, np.arange(50), architecture.signature, copies=8, **options)
    return samples.batch(0, range(samples.size), photometric=True)


def test_targets_follow_the_image_through_crops_and_mirroring(dots):
    batch = draw(dots, GEOMETRIC, pitch_augmentation=True)
    assert len(batch.states[:, 2].unique()) > 55
    assert 0.15 < 1 - batch.present.mean() < 0.4
    present = batch.present > 0
    rebuilt = heads.level_pose(batch.sighting, *batch.states.T[:, :, None])
    np.testing.assert_allclose(rebuilt[present], batch.pose[present], atol=1e-4)

    inside = present & (batch.sighting[:, 1].abs() < 0.5)
    brightest = functional.avg_pool2d(batch.images, 3, 1, 1).flatten(1).argmax(dim=1)
    found = torch.stack([79.5 - brightest % 160, 47.5 - brightest // 160], dim=1)
    assert (found - batch.sighting[:, :2] * geometry.FOCAL_PIXELS)[inside].abs().max() < 2.6


def test_narrow_windows_keep_the_head_and_move_its_target(dots):
    batch = narrowed(draw(dots, GEOMETRIC, pitch_augmentation=True), np.random.default_rng(0))
    inside = (batch.present > 0) & (batch.sighting[:, 1].abs() < 0.5)
    brightest = functional.avg_pool2d(batch.images, 3, 1, 1).flatten(1).argmax(dim=1)
    found = 47.5 - brightest % 96
    assert (found - batch.sighting[:, 0] * geometry.FOCAL_PIXELS)[inside].abs().max() < 2.6


def test_the_papers_models_get_the_crop_as_pitch_and_only_people_in_view(dots):
    plain = draw(dots, Architecture(stateful=True), pitch_augmentation=False)
    assert set(plain.states.ravel().tolist()) <= set(dots.dataset.pitch.tolist())
    batch = draw(dots, Architecture(stateful=True), pitch_augmentation=True)
    assert batch.present.all()
    assert batch.sighting[:, 1].abs().max() <= 48 / geometry.FOCAL_PIXELS
    # The head's elevation is its place in the crop, less the pitch that the model is given.
    elevation = batch.sighting[:, 1].atan() - batch.states[:, 0]
    assert np.corrcoef(elevation, batch.pose[:, 2] / batch.pose[:, 0])[0, 1] > 0.9


def test_augmentation_varies_and_stays_in_range():
    ramp = np.broadcast_to(np.arange(40, 200, dtype=np.uint8), (200, 96, 160)).copy()
    images = augment(ramp, np.zeros(200, bool), np.random.default_rng(0))
    assert 0 <= images.min() < images.max() <= 255
    assert images.mean(axis=(1, 2)).std() > 15
    assert 0 < (np.abs(images - ramp).max(axis=(1, 2)) < 0.01).sum() < 20


def test_the_fused_first_layer_equals_torchs():
    torch.manual_seed(0)
    images, weights = torch.rand(3, 1, 8, 12) * 255, torch.randn(32, 1, 5, 5, requires_grad=True)
    ours = pooled_conv(images, weights)
    theirs = functional.max_pool2d(functional.conv2d(images, weights, stride=2, padding=2), 2)
    upstream = torch.randn_like(theirs)
    gradients = [torch.autograd.grad(result, weights, upstream)[0] for result in (ours, theirs)]
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-2)
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-2)
    with torch.autocast("cpu"):
        coarse = pooled_conv(images, weights)
    torch.testing.assert_close(coarse.float(), theirs, rtol=1e-2, atol=1e-2)
    [gradient] = torch.autograd.grad(coarse, weights, upstream.bfloat16())
    torch.testing.assert_close(gradient, gradients[1], rtol=1e-2, atol=10)


@pytest.mark.parametrize("first_gain", [1, -1])
def test_pooling_first_trains_the_same_model(dots, first_gain):
    model = untrained(Architecture("160x16"), 0)
    model.bn.weight.data[0] = first_gain
    batch = draw(dots, model.architecture, pitch_augmentation=False)
    expected = (model(batch.images) - batch.pose).abs().mean()
    torch.testing.assert_close(PoseLoss(model, pool_first=True).eval()(*batch), expected)
