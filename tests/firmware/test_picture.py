"""The deck's resizing against the host's, and the outputs' names."""

from dataclasses import replace

import numpy as np
import pytest

from deckpilot.choices import View
from deckpilot.data.model_input import network_input
from deckpilot.firmware.build import APP, build
from deckpilot.firmware.config import config_header, frame_of
from deckpilot.firmware.names import NameCollector
from deckpilot.firmware.simulated import RunningImage
from deckpilot.gap8.program import Program
from deckpilot.gap8.simulator import Simulator
from deckpilot.gap8.toolchain import compile_program
from deckpilot.graph.signature import Quantity
from networks import conv, random_network

MAIN = r"""
#include "gap8_runtime.h"
#include "picture.h"
GAP8_NOINIT uint8_t frame[FRAME_ROWS * FRAME_COLUMNS];
struct { picture_t picture; uint32_t cycles; } result;
static void task(void *l1) {
    if (gap8_core_id() == 0) gap8_cycles_start();
    const picture_t picture = picture_prepare(frame, l1);
    if (gap8_core_id() == 0) result.picture = picture, result.cycles = gap8_cycles();
}
int main(void) {
    gap8_cluster_start();
    /* At the very end of L1, where using more than it asks for is a fault. */
    const int spare = (GAP8_L1_FREE_BYTES - RESIZE_L1_BYTES) / 4 * 4;
    gap8_cluster_run(task, (uint8_t *)gap8_l1_free() + spare);
    return 0;
}
"""


def resized_on_the_chip(shape, folder):
    """The frame, what the chip makes of it, and the cycles."""
    network = random_network(shape, [conv(1, 1, 64, 0)])
    network = replace(network, signature=replace(network.signature, view=View.WHOLE))
    sizes = zip(("CHANNELS", "ROWS", "COLUMNS"), shape, strict=True)
    (folder / "network.h").write_text(
        "#include <stdint.h>\n" + "".join(f"#define NETWORK_IMAGE_{k} {n}\n" for k, n in sizes)
    )
    (folder / "deck_config.h").write_text(config_header(network, 0))
    (folder / "main.c").write_text(MAIN)
    compile_program([folder / "main.c", APP / "picture.c"], folder / "a.elf", [folder, APP])
    program = Program.load(folder / "a.elf")
    frame = np.random.default_rng(0).integers(0, 256, frame_of(network.signature), np.uint8)
    simulator = Simulator(program)
    simulator.write(program.symbols["frame"], frame.tobytes())
    simulator.run()
    address, stride, cycles = np.frombuffer(simulator.read(program.symbols["result"], 12), "<u4")
    rows = np.frombuffer(simulator.read(int(address), int(stride) * shape[1]), np.uint8)
    pixels = rows.reshape(shape[1], -1, shape[0])[:, : shape[2]]
    return frame, pixels.transpose(2, 0, 1), int(cycles)


@pytest.mark.parametrize(
    ("shape", "recorded"),
    [
        ((1, 96, 96), 34_987),
        ((1, 32, 32), 19_964),
        ((3, 33, 47), 26_169),
        ((1, 1, 1), 33_470),
        ((1, 162, 161), 68_385),
        ((1, 162, 162), 73),
        ((1, 200, 200), 112_584),
        ((3, 250, 301), 281_200),
        ((1, 3, 324), 168_360),
        ((1, 323, 2), 113_710),
    ],
)
def test_the_deck_gives_the_hosts_bytes(tmp_path, shape, recorded):
    frame, pixels, cycles = resized_on_the_chip(shape, tmp_path)
    wanted = network_input(frame[None].repeat(shape[0], 0), shape[1:], View.WHOLE)
    np.testing.assert_array_equal(pixels, wanted)
    assert cycles <= 1.05 * recorded


def test_the_deck_names_its_outputs_on_every_link(tmp_path):
    names = [
        'a"b\\',
        "*/ ??/",
        "Größe",
        "",
        "9",
        "x" * 70 + "_end",
        *map(str, range(10**5, 10**5 + 200)),
    ]
    network = random_network((1, 8, 8), [], outputs=len(names))
    signature = replace(network.signature, outputs=tuple(map(Quantity, names)))
    assert build(replace(network, signature=signature), tmp_path)[1] is None
    names[5] = names[5][-64:]
    for wifi in (True, False):
        image, collector = RunningImage(tmp_path, wifi=wifi), NameCollector()
        image.boot()
        image.deck.camera_stalled = True
        while collector.names is None and image.deck.time < 2:
            image.send(collector.request)
            for _, message in image.run(0.02):
                collector.add(message)
        assert collector.names == names
