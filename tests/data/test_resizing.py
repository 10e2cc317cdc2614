import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from deckpilot.choices import View
from deckpilot.data.model_input import network_input
from deckpilot.data.resizing import resize

sizes = st.tuples(st.integers(1, 60), st.integers(1, 60))


def noise(size):
    return np.random.default_rng(0).integers(0, 256, (1, *size), np.uint8)


@settings(max_examples=60)
@given(sizes, sizes)
def test_a_pixel_is_the_mean_of_what_it_covers(old, new):
    picture = noise(old)
    exact = picture[0].astype(float)
    for axis in (0, 1):
        parts = exact.repeat(new[axis], axis)
        exact = np.stack([part.mean(axis) for part in np.split(parts, new[axis], axis)], axis)
    assert np.abs(resize(picture, new)[0] - exact).max() < 8
    assert np.abs(resize(picture, new)[0] - exact).mean() < 3
    assert (resize(np.full_like(picture, 255), new) == 255).all()


@pytest.mark.parametrize("factor", [2, 4, 8])
def test_whole_factors_give_pillows_means(factor):
    picture = noise((64, 96))
    theirs = np.array(Image.fromarray(picture[0]).reduce(factor), int)
    assert np.abs(resize(picture, theirs.shape)[0] - theirs).max() <= 1


@settings(max_examples=60)
@given(
    st.tuples(st.integers(1, 700), st.integers(1, 700)),
    st.sampled_from([(96, 160), (48, 80), (32, 32), (150, 20), (200, 200), (330, 400)]),
    st.sampled_from(View),
)
def test_any_picture_suits_any_input(picture, size, view):
    assert network_input(noise(picture), size, view).shape == (1, *size)


def test_frontnet_takes_its_crop_at_the_cameras_scale():
    frame = noise((120, 160))
    for picture in (frame, frame.repeat(4, 1).repeat(4, 2)):
        np.testing.assert_array_equal(
            network_input(picture, (96, 160), View.MIDDLE), frame[:, 12:108]
        )
