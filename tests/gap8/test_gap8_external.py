"""The HyperBus: its driver, its model's faults, and its timing against GVSoC's."""

import random
import struct

import pytest
from gap8_programs import build, numbers, run

from deckpilot.errors import DeckpilotError
from deckpilot.gap8 import chip
from deckpilot.gap8.gvsoc import run_on_gvsoc
from deckpilot.gap8.image import BLOCK_BYTES, flash_image, read_image
from deckpilot.gap8.simulator import Simulator, SimulatorFault

DATA = random.Random(0).randbytes(40_000)

# Each case is a queue of transfers of one size, which core 0 waits for, perhaps beside its DMA.
STREAMING = r"""
#include "gap8_external.h"
GAP8_NOINIT uint32_t data_at;
static GAP8_NOINIT uint32_t buffer[10000], other[8192];
typedef struct {
    uint32_t external, bytes, count, is_write, dma_bytes, asked, given, done, cycles;
} Queue;
#define QUEUE ((volatile Queue *)gap8_l1_free())

static void show(uint32_t value) { gap8_print_hex(value); gap8_print("\n"); }

static bool next(gap8_transfer_t *transfer) {
    QUEUE->cycles = gap8_cycles();
    uint32_t given = QUEUE->done = QUEUE->given, bytes = QUEUE->bytes;
    if (given == QUEUE->asked) { return false; }
    *transfer = (gap8_transfer_t){QUEUE->external + given * bytes, (char *)buffer + given * bytes,
                                  bytes, QUEUE->is_write};
    QUEUE->given = given + 1;
    return true;
}

static void stream(void *unused) {
    (void)unused;
    if (gap8_core_id()) { return; }
    gap8_cycles_start();
    for (uint32_t i = 0; i < QUEUE->count; i++) { QUEUE->asked++; gap8_external_notify(); }
    while (QUEUE->done < QUEUE->count) {
        /* Once the FC's cache is warm: which lines it evicts depends on GVSoC's boot ROM. */
        if (QUEUE->dma_bytes && QUEUE->done >= QUEUE->count / 4) {
            unsigned counter = gap8_dma_begin();
            gap8_dma_to_l1((char *)gap8_l1_free() + 64, other, QUEUE->dma_bytes);
            gap8_dma_wait(counter);
            for (volatile uint32_t i = 0; i < QUEUE->dma_bytes / 32; i++) {}
        }
    }
}

static void show_and_clear(void) {
    uint32_t hash = 0;
    for (int i = 0; i < 10000; i++) { hash = 31 * hash + buffer[i]; buffer[i] = 0; }
    show(hash);
}

static void run_case(uint32_t external, uint32_t bytes, bool is_write, uint32_t dma_bytes) {
    *QUEUE = (Queue){external, bytes, sizeof buffer / bytes, is_write, dma_bytes, 0, 0, 0, 0};
    gap8_cluster_run(stream, 0);
    show(QUEUE->cycles);
    show_and_clear();
}

int main(void) {
    const gap8_transfer_t whole = {data_at, buffer, sizeof buffer, false};
    gap8_external_start();
    gap8_cluster_start();
    gap8_external_serve(next);
    static const uint32_t cases[][2] = {CASES};
    for (uint32_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        run_case(data_at, cases[i][0], false, cases[i][1]);
        gap8_external_copy(&whole);
        run_case(65536 * i + 4, cases[i][0], true, cases[i][1]);
        run_case(65536 * i + 4, cases[i][0], false, cases[i][1]);
    }
    return 0;
}
"""
# The bytes of each transfer, and of each DMA beside them.
CASES = [(1000, 0), (40000, 0), (160, 0), (40000, 2000), (2500, 30000)]


@pytest.fixture(scope="module")
def streaming(tmp_path_factory):
    cases = ", ".join(f"{{{size}, {beside}}}" for size, beside in CASES)
    return build(tmp_path_factory.mktemp("streaming"), STREAMING.replace("CASES", cases))


@pytest.fixture(scope="module")
def streamed(streaming):
    simulator = Simulator(streaming)
    simulator.write_flash(0x1000, DATA)
    simulator.write(streaming.symbols["data_at"], struct.pack("<I", chip.FLASH_BASE + 0x1000))
    simulator.run()
    return simulator


def test_data_goes_from_flash_through_l2_to_the_ram_and_back(streamed):
    expected = 0
    for (word,) in struct.iter_unpack("<I", DATA):
        expected = (31 * expected + word) % 2**32
    assert numbers(streamed.console)[1::2] == [expected] * 3 * len(CASES)
    assert streamed.read_external(65536 + 4, len(DATA)) == DATA


def test_long_reads_have_the_stated_rate(streamed):
    rate = len(DATA) / numbers(streamed.console)[6]
    assert rate == pytest.approx(chip.EXTERNAL_BYTES_PER_CYCLE, rel=0.01)


@pytest.mark.gvsoc
def test_gvsoc_gives_the_same_data_in_the_same_time(streaming, streamed):
    writes = {streaming.symbols["data_at"]: bytes(4)}
    offset = len(flash_image(streaming, writes, DATA)) - len(DATA)
    writes = {streaming.symbols["data_at"]: struct.pack("<I", chip.FLASH_BASE + offset)}
    theirs, ours = numbers(run_on_gvsoc(streaming, writes, DATA)), numbers(streamed.console)
    assert ours[1::2] == theirs[1::2]
    assert ours[::2] == pytest.approx(theirs[::2], rel=0.02)


def test_the_ram_starts_as_noise_and_the_flash_erased(streaming):
    simulator = Simulator(streaming)
    assert len(set(simulator.read_external(chip.EXTERNAL_RAM_BASE, 4096))) > 200
    assert simulator.read_external(chip.FLASH_BASE + chip.FLASH_BYTES - 8, 8) == b"\xff" * 8
    with pytest.raises(DeckpilotError, match="neither the HyperRAM nor the flash"):
        simulator.read_external(chip.EXTERNAL_RAM_BYTES - 4, 8)


def test_appended_bytes_follow_the_segments_and_are_not_loaded(streaming):
    plain, longer = flash_image(streaming), flash_image(streaming, {}, b"weights")
    assert longer.startswith(plain)
    assert longer[-(-len(plain) // BLOCK_BYTES) * BLOCK_BYTES :] == b"weights\0"
    assert read_image(longer) == read_image(plain)


RAM, FLASH, WRITE = "GAP8_EXTERNAL_RAM_BASE", "GAP8_FLASH_BASE", "GAP8_UDMA_TX_OFFSET"
MISTAKES = {
    f"R(GAP8_PAD_FUNCTIONS + 8) &= ~0x3000; burst({FLASH}, 0, 4, 0)": "pad 38 has function 0",
    f"burst({FLASH}, 0, 512, 0); R(GAP8_PAD_FUNCTIONS + 4) = 0": "pad 28 has function 0",
    f"R(GAP8_HYPERBUS_SETTINGS) = 0x700; burst({RAM}, 0, 4, 0)": "setting 0 .* is 0x00000700",
    f"R(GAP8_HYPERBUS_SETTINGS + 16) = 0; burst({FLASH}, 0, 4, 0)": "setting 4",
    f"R(GAP8_HYPERBUS_SETTINGS + 12) = 0x30; burst({RAM}, 0, 4, 0)": "setting 3",
    f"burst({RAM} + 1, 0, 4, 0)": "odd or outside",
    "burst(GAP8_EXTERNAL_RAM_BYTES - 4, 0, 8, 0)": "odd or outside",
    f"burst({RAM}, 2, 4, 0)": "not aligned to 4",
    f"burst({RAM}, 0, 6, 0)": "not aligned to 4",
    f"burst({FLASH}, 0, 0, 0)": "transfer of 0 bytes",
    f"burst({FLASH}, 0, 512, 0); burst({RAM}, 0, 4, {WRITE})": "changed during a transfer",
    f"burst({RAM}, 0, 64, 0); gap8_udma_queue(CHANNEL, words, 4, 0)": "before the last one",
    f"burst({RAM}, 0, 164, 0)": "holds up its refresh",
    f"burst({FLASH}, 0, 512, 0); R(GAP8_FC_FLL + 4) = 0x84000800": "clock changed during",
    f"burst({FLASH} + 0xAA8, 0, 4, {WRITE})": "write to the flash",
}
BY_HAND = r"""
#include "gap8_hyperbus.h"
#define R GAP8_REGISTER
#define CHANNEL GAP8_UDMA_RX(GAP8_HYPERBUS_UNIT)
GAP8_NOINIT uint32_t choice, words[1000];
static void burst(uint32_t external, uint32_t offset, uint32_t bytes, uint32_t direction) {
    R(GAP8_HYPERBUS_ADDRESS) = external;
    gap8_udma_queue(CHANNEL + direction, (char *)words + offset, bytes, GAP8_UDMA_WORDS);
}
int main(void) {
    gap8_external_start();
    switch (choice) { SWITCH }
    return gap8_external_copy(&(gap8_transfer_t){0, words, 0, false}) +
           gap8_external_copy(&(gap8_transfer_t){0, words, sizeof words, false});
}
"""


@pytest.fixture(scope="module")
def by_hand(tmp_path_factory):
    cases = "".join(f"case {i}: {code}; return 0;\n" for i, code in enumerate(MISTAKES))
    return build(tmp_path_factory.mktemp("by_hand"), BY_HAND.replace("SWITCH", cases))


@pytest.mark.parametrize(("choice", "cause"), list(enumerate(MISTAKES.values())))
def test_a_mistake_on_the_bus_is_a_fault(by_hand, choice, cause):
    with pytest.raises(SimulatorFault, match=cause):
        run(by_hand, {by_hand.symbols["choice"]: struct.pack("<I", choice)})


def test_the_driver_fits_its_bursts_to_a_slow_clock_and_starts_no_empty_one(by_hand):
    simulator = run(by_hand)
    assert simulator.exit_status == 2
    assert simulator.read(by_hand.symbols["words"], 4000) == simulator.read_external(0, 4000)


def test_a_copy_on_a_dead_bus_times_out(by_hand):
    simulator = Simulator(by_hand)
    simulator.hang_hyperbus(True)
    simulator.run()
    assert simulator.exit_status == 1
