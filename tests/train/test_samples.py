import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional

from deckpilot import geometry
from deckpilot.data.dataset import Dataset, Label, write_labels
from deckpilot.data.others import writing_others
from deckpilot.data.photographs import HeadViews
from deckpilot.data.store import FrameStore
from deckpilot.train import heads, winograd
from deckpilot.train.frontnet import Architecture, untrained
from deckpilot.train.pooled_conv import pooled_conv
from deckpilot.train.pose.augment import augment
from deckpilot.train.pose.loss import PoseLoss
from deckpilot.train.pose.samples import PoseSamples
from deckpilot.train.pose.windows import WindowSamples, windows

GEOMETRIC = Architecture(geometric=True, presence=True)


def dotted(folder, frames):
    """A store of black frames with a white square on each head, from (poses, pitch, roll)."""
    labels = []
    with writing_others(folder) as write_others:
        for index, (poses, pitch, roll) in enumerate(frames):
            image, name = np.zeros((160, 160), np.uint8), f"{index}.npy"
            for pose in poses:
                row, column = (round(float(at)) for at in geometry.project(pose[:3], pitch, roll))
                image[max(row - 2, 0) : max(row + 2, 0), column - 2 : column + 2] = 255
            np.save(folder / name, image)
            labels.append(Label(name, poses[0] if poses else None, pitch, roll, str(index), ""))
            write_others(name, poses[1:])
    write_labels(folder, labels, {})
    return FrameStore([Dataset(folder)], folder)


@pytest.fixture(scope="module")
def dots(tmp_path_factory):
    """Every fifth frame is empty."""
    random = np.random.default_rng(0)
    frames = [
        (
            [random.uniform((1.5, -0.8, -0.7, -3), (3, 0.8, 0.7, 3))] * (index % 5 > 0),
            *random.uniform(-0.25, 0.25, 2),
        )
        for index in range(50)
    ]
    return dotted(tmp_path_factory.mktemp("dots"), frames)


def draw(store, architecture, **options):
    samples = PoseSamples(store, np.arange(len(store)), architecture.signature, copies=8, **options)
    return samples.batch(0, range(samples.size), mirroring=True)


def brightest(pixels):
    """How far to the left of and above the centre, in pixels."""
    _, rows, columns = pixels.shape
    at = functional.avg_pool2d(pixels.float(), 3, 1, 1).flatten(1).argmax(dim=1)
    return torch.stack([(columns - 1) / 2 - at % columns, (rows - 1) / 2 - at // columns], dim=1)


def centre_crop(store, mirrored=False):
    zero = np.zeros(1, np.int64)
    return windows(store, zero, zero + 32, zero, geometry.INPUT_SIZE, np.array([mirrored]))


def test_targets_follow_the_image_through_crops_and_mirroring(dots):
    batch = draw(dots, GEOMETRIC, pitch_augmentation=True)
    assert len(batch.states[:, 2].unique()) > 55
    assert 0.15 < 1 - batch.present.mean() < 0.4
    present = batch.present > 0
    rebuilt = heads.level_pose(batch.sighting, *batch.states.T[:, :, None])
    np.testing.assert_allclose(rebuilt[present], batch.pose[present], atol=1e-4)

    inside = present & (batch.sighting[:, 1].abs() < 0.5)
    errors = brightest(batch.pixels) - batch.sighting[:, :2] * geometry.FOCAL_PIXELS
    assert errors[inside].abs().max() < 2.6


@pytest.mark.parametrize("size", [(64, 64), (96, 96), (96, 160)])
def test_windows_keep_the_head_and_move_its_target(dots, size):
    samples = WindowSamples(dots, np.arange(50), pitch_augmentation=True, copies=8)
    batch = samples.batch(0, range(samples.size), size)
    assert batch.frames.bincount().tolist() == [8] * 50
    places = batch.sightings[:, 0, :2] * geometry.FOCAL_PIXELS
    inside = batch.seen[:, 0] & (places.abs() < torch.tensor(size[::-1]) / 2 - 2).all(dim=1)
    assert inside.float().mean() > 0.5
    assert (brightest(batch.pixels) - places)[inside].abs().max() < 2.6
    assert not batch.seen[:, 1:].any()


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(("pitch", "roll"), [(0, 0), (0.25, -0.1), (-0.2, 0.1)])
def test_somebody_near_is_placed_although_the_head_is_above_the_crop(
    tmp_path, pitch, roll, mirrored
):
    pose, sign = np.array([0.7, 0.2, 1.2, 0.3]), -1 if mirrored else 1
    batch = centre_crop(dotted(tmp_path, [([pose], pitch, roll)]), mirrored)
    assert batch.seen[0, 0]
    assert batch.sightings[0, 0, heads.SIGHTING] > 0.3
    states = torch.tensor([pitch, sign * roll, 32])[:, None, None]
    rebuilt = heads.level_pose(batch.sightings[:, 0], *states)[0]
    np.testing.assert_allclose(rebuilt, pose * (1, sign, 1, sign), atol=1e-4)


def test_a_crop_that_misses_the_nearest_person_shows_the_next(tmp_path):
    below, ahead = np.array([1.0, 0.0, -0.85, 0.0]), np.array([3.0, 1.0, 0.0, 0.5])
    store = dotted(tmp_path, [([below, ahead], 0, 0)])
    assert centre_crop(store).seen[0].tolist() == [False, True, False, False]
    batch = draw(store, GEOMETRIC, pitch_augmentation=False)
    np.testing.assert_allclose(batch.pose.abs(), np.tile(ahead, (8, 1)), atol=1e-4)


def test_frames_with_mistakes_are_drawn_more_often(dots):
    chances = np.where(np.arange(50) < 10, 3, 1).astype(np.float32)
    samples = WindowSamples(
        dots, np.arange(50), pitch_augmentation=True, weights=lambda _: chances, copies=7
    )
    counts = samples.batch(0, range(samples.size), (64, 64)).frames.bincount()
    assert counts.tolist() == (5 * chances).tolist()


def test_views_of_a_photograph_point_at_its_head(tmp_path):
    image = np.zeros((300, 400), np.uint8)
    image[94:106, 274:286] = 255
    Image.fromarray(image).save(tmp_path / "a.png")
    (tmp_path / "heads.csv").write_text("Photographs\n\nImage;Head X;Head Y\na.png;280;100,0\n")
    store = FrameStore([HeadViews(tmp_path)], tmp_path)
    assert not store.measured.any()
    pixels = store.crops(np.arange(len(store)), np.zeros(len(store), int), 160).astype(float)
    centres = np.einsum("nij,aij->an", pixels, np.indices((160, 160)) + 0.5) / pixels.sum((1, 2))
    np.testing.assert_allclose(centres, geometry.project(store.pose[:, :3], 0, 0), atol=0.5)
    assert np.ptp(centres, axis=1).min() > 70


def test_many_frames_are_decoded_by_several_processes_to_the_same_bytes(
    dots, monkeypatch, tmp_path
):
    monkeypatch.setattr("deckpilot.data.store._PART_FRAMES", 8)
    alone = FrameStore([*dots.sources] * 2, tmp_path)
    monkeypatch.setattr("deckpilot.data.store._FRAMES_WORTH_PROCESSES", 10)
    shared = FrameStore([*dots.sources] * 2, tmp_path)
    assert shared.digests == alone.digests
    rows = np.full(50, 17)
    np.testing.assert_array_equal(
        shared.crops(np.arange(50, 100), rows), dots.crops(np.arange(50), rows)
    )


def test_the_papers_models_get_the_crop_as_pitch_and_only_people_in_view(dots):
    plain = draw(dots, Architecture(stateful=True), pitch_augmentation=False)
    assert set(plain.states.ravel().tolist()) <= set(dots.pitch.tolist())
    batch = draw(dots, Architecture(stateful=True), pitch_augmentation=True)
    assert batch.present.all()
    assert batch.sighting[:, 1].abs().max() <= 48 / geometry.FOCAL_PIXELS
    # The head's elevation is its place in the crop, less the pitch that the model is given.
    elevation = batch.sighting[:, 1].atan() - batch.states[:, 0]
    assert np.corrcoef(elevation, batch.pose[:, 2] / batch.pose[:, 0])[0, 1] > 0.9


def test_augmentation_varies_and_stays_in_range():
    torch.manual_seed(0)
    ramp = torch.arange(40, 200, dtype=torch.uint8).expand(200, 96, 160)
    images = augment(ramp)
    assert 0 <= images.min() < images.max() <= 255
    assert images.mean(dim=(1, 2)).std() > 15
    assert 0 < ((images - ramp).abs().amax(dim=(1, 2)) < 0.01).sum() < 20


def test_augmentation_stays_on_the_images_device():
    assert augment(torch.empty(20, 64, 64, dtype=torch.uint8, device="meta")).is_meta


@pytest.mark.parametrize("size", [(12, 20), (6, 10), (3, 5), (8, 8), (7, 1)])
def test_winograds_convolution_equals_torchs(size):
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((3, 4, *size), (5, 4, 3, 3))]
    ours = winograd.convolve(inputs[0].permute(2, 3, 0, 1), inputs[1]).permute(2, 3, 0, 1)
    theirs, upstream = functional.conv2d(*inputs, padding=1), torch.randn(3, 5, *size)
    results = [(y, *torch.autograd.grad(y, inputs, upstream)) for y in (ours, theirs)]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-3)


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
    expected = (model(batch.pixels[:, None].float()) - batch.pose).abs().mean()
    torch.testing.assert_close(PoseLoss(model, pool_first=True).eval()(*batch), expected)
