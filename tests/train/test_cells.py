"""How cells are scored in training, and merged into one answer."""

import math

import numpy as np
import pytest
import torch

from deckpilot.train import heads
from deckpilot.train.frontnet import Frontnet
from deckpilot.train.pose.loss import CellLoss
from deckpilot.train.pose.task import PRESETS


def votes(*people):
    """Cells that say nobody, but for each (cell, score, depth in metres)."""
    cells = heads.Cells(7, 16, groups=True)
    cells.conv.weight.data, cells.conv.bias.data = torch.eye(7)[..., None, None], torch.zeros(7)
    features = torch.zeros(1, 7, 60)
    features[:, 0] = -12
    for cell, score, depth in people:
        features[0, 0, cell], features[0, 3, cell] = score, math.log(depth / heads.TYPICAL_DEPTH)
    return cells, features.view(1, 7, 6, 10)


def merged(*people):
    cells, features = votes(*people)
    sighting, presence = cells.merge(cells(features))
    cell = 4.5 - sighting[0, 0].item() / cells.cell_size
    return cell, heads.TYPICAL_DEPTH * sighting[0, 2].exp().item(), presence.item()


def test_the_nearest_person_is_given_however_clear_the_others_are():
    assert merged((22, 3, 4.0), (27, 12, 4.7), (24, 9, 6)) == pytest.approx((2, 4.0, 1), abs=0.01)


def test_somebody_who_would_be_seen_alone_is_given_before_a_clearer_one_behind():
    between_cells = [(cell, heads.USUAL_THRESHOLD - 0.6, 2.0) for cell in (22, 23)]
    assert merged(*between_cells)[2] > 0.5
    assert merged(*between_cells, (27, 9, 4.0))[1] == pytest.approx(2.0, abs=0.01)


def test_two_people_at_one_distance_are_not_averaged():
    assert merged((22, 8, 2.0), (27, 8, 2.02))[0] == pytest.approx(2, abs=0.01)


def test_of_two_people_who_tie_one_is_given():
    assert merged((22, 8, 2.0), (27, 8, 2.0))[:2] == pytest.approx((2, 2.0), abs=0.01)
    for apart in np.linspace(0, 3e-4, 61):
        assert np.isfinite(merged((22, 8, 2.0 + apart), (27, 8, 2.0))).all()


def test_a_faint_cell_does_not_hide_a_person_further_off():
    assert merged((22, -1, 0.6), (27, 5, 6))[:2] == pytest.approx((7, 6), abs=0.01)


def test_presence_is_a_half_at_the_threshold():
    assert merged((22, heads.USUAL_THRESHOLD, 2))[2] == pytest.approx(0.5, abs=0.001)
    assert merged()[2] < 0.001


def losses(said, truth, doubtful=(), measured=True):
    model = Frontnet(PRESETS["fast"].architecture)
    model.cells, features = votes(*said)
    centres, people = model.cells(features).centres, [*truth, *doubtful]
    sightings, order = torch.zeros(1, 4, 6), torch.arange(4)[None]
    for number, (cell, depth) in enumerate(people):
        sightings[0, number, :2] = centres[:, cell]
        sightings[0, number, 2] = math.log(depth / heads.TYPICAL_DEPTH)
    seen = order < len(truth)
    targets = sightings, seen, ~seen & (order < len(people)), torch.tensor([measured])
    return [loss.item() for loss in CellLoss(model, 1, pool_first=True).losses(features, *targets)]


def test_the_loss_asks_for_everybody_and_for_nobody_else():
    both, said = [(22, 2), (27, 4)], [(22, 12, 2), (27, 12, 4)]
    assert losses(said, both) == pytest.approx([0, 0], abs=0.01)
    assert losses(said[:1], both)[0] > 10
    assert losses(said, both[:1])[0] > 10
    assert losses(said, both[:1], doubtful=both[1:]) == pytest.approx([0, 0], abs=0.01)


def test_a_distance_counts_only_where_it_was_measured():
    assert losses([(22, 12, 3)], [(22, 2)])[1] > 0.5
    assert losses([(22, 12, 3)], [(22, 2)], measured=False)[1] < 0.01
