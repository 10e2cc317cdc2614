import math

import numpy as np
import pytest

from deckpilot.geopose.cities import STYLES, CityPlace
from deckpilot.geopose.measures import HeightErrors, multidimensional_scaling, pose_errors
from deckpilot.geopose.pose import ORIENTATIONS, Pose, oriented
from deckpilot.geopose.rectify import HIDDEN_COLOUR, footprint_heights, rectified
from deckpilot.geopose.satellite import SatelliteShot, photograph


def test_an_angle_of_zero_points_down_and_a_quarter_turn_right():
    heights, rgb = np.zeros((20, 20), np.float32), np.zeros((20, 20, 3), np.uint8)
    heights[4:8, 4:8], rgb[4:8, 4:8] = 12, 255
    for angle, footprint in ((0, np.s_[10:14, 4:8]), (math.pi / 2, np.s_[4:8, 10:14])):
        view = rectified(rgb, heights, Pose(0.5, angle))
        assert (view[footprint] == 255).all()
        assert (view[4:8, 4:8] == HIDDEN_COLOUR).all()


@pytest.mark.parametrize("orientation", range(ORIENTATIONS))
def test_a_turned_label_puts_a_turned_roof_on_its_turned_footprint(orientation):
    heights, pose = np.zeros((31, 31), np.float32), Pose(0.8, 0.4)
    heights[10:14, 12:15] = 10
    turned = footprint_heights(oriented(heights, orientation).copy(), pose.oriented(orientation))
    assert np.array_equal(turned, oriented(footprint_heights(heights, pose), orientation))


def test_rendered_labels_rectify_an_oblique_view_into_the_view_from_above():
    random, pose = np.random.default_rng(1), Pose(0.9, 2.2)
    place = CityPlace(STYLES["ATL"], 128 * 0.8, random)
    oblique, above = (
        photograph(place, SatelliteShot(0.8, lean, 1.0, 1.0), 128, random)[1]
        for lean in (pose, Pose(0, 0))
    )

    def agreement(label):
        moved = footprint_heights(oblique, label)
        return (abs(moved - above)[moved > 5] < 2).mean()

    assert agreement(pose) > 0.75
    for wrong in (Pose(0.7, 2.2), Pose(1.1, 2.2), Pose(0.9, 2.0), Pose(0.9, 2.4)):
        assert agreement(wrong) < agreement(pose)


def test_angle_errors_go_round_the_circle():
    true = np.array([[1, 0.1], [2, math.tau - 0.1]])
    scale, angle = pose_errors(true[::-1], true)
    assert angle == pytest.approx((0.2, 0.2, -3))
    assert scale == pytest.approx((1, 1, -3))


def test_height_errors_pool_images_and_skip_holes():
    errors = HeightErrors()
    errors.add(np.array([1.0, 9]), np.array([0, np.nan]))
    errors.add(np.array([12.0, 26]), np.array([10.0, 20]))
    assert errors.result() == pytest.approx((2, 3, 1 - 41 / 200), abs=1e-5)


def test_scaling_keeps_the_distances_of_points_in_a_plane():
    random = np.random.default_rng(0)
    codes = random.normal(size=(20, 2)) @ random.normal(size=(2, 9))
    before, after = (
        np.linalg.norm(p[:, None] - p, axis=2) for p in (codes, multidimensional_scaling(codes))
    )
    np.testing.assert_allclose(after, before, atol=1e-5)
