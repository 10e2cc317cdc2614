from itertools import combinations

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from deckpilot.codegen.arena import Buffer, compact, place
from deckpilot.codegen.plan import MemoryPlan, plan_l1, plan_l2
from deckpilot.codegen.stages import lower
from deckpilot.errors import DeckpilotError
from networks import conv, pool, random_network

buffers = st.builds(
    lambda size, born, life: Buffer(size, born, born + life),
    st.integers(1, 40),
    st.integers(0, 6),
    st.integers(0, 3),
)
layers = st.one_of(
    st.builds(conv, st.integers(1, 70), st.sampled_from([1, 3, 5]), st.integers(1, 2)),
    st.just(pool(3, 2, 1)),
)


def plan_memory(stages, tail_bytes, l1_limit, room=2**19):
    planned = plan_l1(stages, tail_bytes, l1_limit)
    return MemoryPlan(planned, plan_l2(planned, room, room))


def assert_disjoint(placed, capacity):
    assert all(buffer.offset >= 0 and buffer.end <= capacity for buffer in placed)
    for a, b in combinations(placed, 2):
        assert not a.coexists_with(b) or a.end <= b.offset or b.end <= a.offset


@given(st.lists(st.tuples(buffers, st.booleans()), max_size=12))
def test_a_buffer_is_placed_whenever_a_gap_exists(requests):
    placed = []
    for buffer, high in requests:
        taken = {at for b in placed if b.coexists_with(buffer) for at in range(b.offset, b.end)}
        free = [
            at for at in range(101 - buffer.size) if taken.isdisjoint(range(at, at + buffer.size))
        ]
        found = place(buffer, placed, 100, high=high)
        assert (found and found.offset) == (free[-high] if free else None)
        placed += [found] if found else []
    offsets = compact(placed)
    assert all(offsets[buffer] <= buffer.offset for buffer in placed)
    assert_disjoint([Buffer(b.size, b.born, b.last_used, offsets[b]) for b in placed], 100)


@settings(max_examples=40)
@given(
    st.integers(1, 48), st.integers(1, 48), st.lists(layers, max_size=6), st.integers(500, 15000)
)
def test_plans_fit_and_never_overlap(rows, columns, specs, l1_words):
    stages = lower(random_network((1, rows, columns), specs))
    try:
        plan = plan_memory(stages, 160, 4 * l1_words)
    except DeckpilotError:
        assume(False)
    assert_disjoint(plan.l1_buffers, 4 * l1_words)
    assert_disjoint(plan.l2.maps.l2_buffers, plan.l2.scratch_bytes)
    assert all(buffer.offset % 4 == 0 for buffer in plan.l1_buffers)


def test_a_shortage_gives_the_exact_bytes_lacking():
    stages = lower(random_network((1, 20, 20), [conv(64), conv(64), conv(4)]))
    # One slot each of: 3 input rows, 1 output row, and one group's weights with its k and b.
    needed = 3 * 20 * 64 + 20 * 64 + 4 * (9 * 64 + 8)
    with pytest.raises(DeckpilotError, match=r"'conv1' does not fit L1.* 100 are lacking"):
        plan_memory(stages, 160, needed - 100)
    assert plan_memory(stages, 160, needed).l1_bytes == needed
