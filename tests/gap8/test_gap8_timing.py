import pytest
from gap8_microbenchmarks import CODE_PASSES, PASSES, build_microbenchmarks, cycles_by_case
from gap8_programs import run

from deckpilot.gap8 import chip
from deckpilot.gap8.gvsoc import run_on_gvsoc
from deckpilot.gap8.simulator import Simulator


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_microbenchmarks(tmp_path_factory.mktemp("microbenchmarks"))


@pytest.fixture(scope="module")
def finished(program):
    return run(program)


@pytest.fixture(scope="module")
def cycles(finished):
    return cycles_by_case(finished.console)


# Recorded on GVSoC. Sums follow the instructions of the body.
@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("alu", 1),
        ("dot_product", 1 + 1),
        ("mac", 1 + 1),
        ("load", 1),
        ("store", 1),
        ("post_increment", 1 + 1),
        ("load_use", 1 + 2),
        ("load_accumulator", 1 + 2),
        ("load_store", 1 + 2),
        ("misaligned_load", 2),
        ("misaligned_store", 2),
        ("mul", 1),
        ("mul_use", 1 + 2),
        ("mulh", 5),
        ("mulh_use", 5 + 1),
        ("div_large", 1 + 4),
        ("div_3", 1 + 33),
        ("div_1", 1 + 34),
        ("l2_load", 9),
        ("l2_store", 9),
    ],
)
def test_cycles_of_an_instruction(cycles, case, expected):
    assert cycles[case] - cycles["nothing"] == expected * PASSES


@pytest.mark.parametrize(
    ("case", "expected"), [("branch_not_taken", 1), ("branch_taken", 3), ("jump", 2)]
)
def test_cycles_of_a_branch(cycles, case, expected):
    assert cycles[case] - cycles["no_branch"] == expected * PASSES


def test_a_hardware_loop_costs_only_its_set_up(cycles):
    assert cycles["nothing"] - cycles["no_branch"] == 2 + 3 * PASSES


def test_a_barrier_takes_11_cycles(cycles):
    assert cycles["barrier_on_8"] - cycles["nothing_on_8"] == (1 + 11) * PASSES


def test_cores_take_turns_at_one_word(cycles):
    assert cycles["same_word_on_8"] / (8 * PASSES) == pytest.approx(8, rel=0.01)


@pytest.mark.parametrize("cores", [1, 8])
@pytest.mark.parametrize(("kib", "expected"), [(3, 1.0), (5, 2.2), (8, 3.5), (16, 4.0)])
def test_cycles_per_instruction_by_size_of_loop(cycles, kib, expected, cores):
    instructions = CODE_PASSES * kib * 256
    assert cycles[f"code_{kib}_on_{cores}"] / instructions == pytest.approx(expected, rel=0.03)


def test_dma_moves_8_bytes_a_cycle(cycles):
    for size in (1000, 20000):
        assert cycles[f"dma_in_{size}"] == 27 + size // chip.DMA_BYTES_PER_CYCLE
    assert cycles["dma_in_8"] == pytest.approx(35, abs=2)
    assert 20000 / cycles["dma_out_20000"] == pytest.approx(7.7, abs=0.05)
    assert cycles["dma_2d_in"] == pytest.approx(29 + 50 * 160 / 8, abs=2)
    assert cycles["dma_2d_out"] - cycles["dma_2d_in"] == pytest.approx(50, abs=2)


def test_dma_delays_cache_misses_but_not_a_cached_loop(cycles):
    assert cycles["convolution_behind_dma"] == pytest.approx(cycles["convolution"], rel=0.005)
    assert cycles["misses_behind_dma"] > cycles["code_5_on_8"] + 30000 / chip.DMA_BYTES_PER_CYCLE


def test_pausing_changes_nothing_and_every_cycle_is_accounted_for(program, finished):
    simulator = Simulator(program)
    earlier, pauses = simulator.counters(), 0
    while not simulator.run(until=program.symbols["gap8_cycles"]):
        counters = simulator.counters()
        assert counters.total == chip.CORES * simulator.cycles
        assert min(vars(counters - earlier).values()) >= 0
        earlier, pauses = counters, pauses + 1
    assert pauses == 3 * 2 * len(cycles_by_case(finished.console))
    assert (simulator.console, simulator.cycles) == (finished.console, finished.cycles)
    assert simulator.counters() == finished.counters()
    assert finished.counters().total == chip.CORES * finished.cycles


def test_counters_tell_the_kinds_of_cycle_apart(program):
    def spent_in(first, second):
        simulator = Simulator(program)
        simulator.run(until=program.symbols[first])
        before = simulator.counters()
        simulator.run(until=program.symbols[second])
        return simulator.counters() - before

    assert spent_in("time_dot_product", "time_mac").dot_products == 3 * 2 * PASSES
    for first, second, kind, at_least in [
        ("time_same_word", "time_branch_not_taken", "loads_and_stores", 3 * 8 * PASSES),
        ("time_mulh", "time_mulh_use", "pipeline_stalls", 3 * 4 * PASSES),
        ("time_l2_load", "time_l2_store", "bus_waits", 3 * 8 * PASSES),
        ("time_same_word_on_8", "time_barrier_on_8", "bank_conflicts", 3 * 8 * 50 * PASSES),
        ("time_code_16_on_1", "time_code_16_on_8", "icache_waits", 3 * 90_000),
    ]:
        assert at_least <= getattr(spent_in(first, second), kind) < 1.25 * at_least, kind


@pytest.mark.gvsoc
def test_every_case_is_within_half_a_percent_of_gvsoc(program, cycles):
    assert cycles == pytest.approx(cycles_by_case(run_on_gvsoc(program, {})), rel=0.005)
