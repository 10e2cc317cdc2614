"""The deck's demosaicing and resizing against the host's, and the outputs' names."""

from dataclasses import replace

import numpy as np
import pytest

from deckpilot.choices import Camera, View
from deckpilot.data.model_input import network_input, through_camera
from deckpilot.firmware.build import APP, build
from deckpilot.firmware.config import config_header, model_defines
from deckpilot.firmware.names import NameCollector
from deckpilot.firmware.picture import OVERLAPPED, PicturePlan, bufferings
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
    const picture_t picture = picture_prepare(frame, FIRST_CROP_ROW, l1);
    if (gap8_core_id() == 0) result.picture = picture, result.cycles = gap8_cycles();
}
int main(void) {
    gap8_cluster_start();
    /* At the very end of L1, where using more than it asks for is a fault. */
    const int spare = (GAP8_L1_FREE_BYTES - PICTURE_L1_BYTES) / 4 * 4;
    gap8_cluster_run(task, (uint8_t *)gap8_l1_free() + spare);
    return 0;
}
"""


def prepared_on_the_chip(shape, view, camera, folder):
    """The frame, what the chip makes of it, and the cycles."""
    network = random_network(shape, [conv(1, 1, 64, 0)])
    network = replace(network, signature=replace(network.signature, view=view))
    plan = PicturePlan(network.signature, camera)
    buffering = bufferings(plan)[0] if view is View.WHOLE else OVERLAPPED
    sizes = zip(("CHANNELS", "ROWS", "COLUMNS"), shape, strict=True)
    (folder / "network.h").write_text(
        "#include <stdint.h>\n" + "".join(f"#define NETWORK_IMAGE_{k} {n}\n" for k, n in sizes)
    )
    (folder / "deck_config.h").write_text(config_header(model_defines(network, plan), 0, buffering))
    (folder / "main.c").write_text(MAIN)
    compile_program([folder / "main.c", APP / "picture.c"], folder / "a.elf", [folder, APP])
    program = Program.load(folder / "a.elf")
    frame = np.random.default_rng(0).integers(0, 256, plan.frame, np.uint8)
    simulator = Simulator(program)
    simulator.write(program.symbols["frame"], frame.tobytes())
    simulator.run()
    address, stride, cycles = np.frombuffer(simulator.read(program.symbols["result"], 12), "<u4")
    rows = np.frombuffer(simulator.read(int(address), int(stride) * shape[1]), np.uint8)
    pixels = rows.reshape(shape[1], -1, shape[0])[:, : shape[2]]
    return frame, pixels.transpose(2, 0, 1), int(cycles)


@pytest.mark.parametrize(
    ("camera", "view", "shape", "recorded"),
    [
        ("grey", "whole", (1, 96, 96), 29_768),
        ("grey", "whole", (1, 32, 32), 15_923),
        ("grey", "whole", (3, 33, 47), 26_169),
        ("grey", "whole", (1, 1, 1), 33_470),
        ("grey", "whole", (1, 162, 161), 68_385),
        ("grey", "whole", (1, 162, 162), 93),
        ("grey", "whole", (1, 200, 200), 100_310),
        ("grey", "whole", (3, 250, 301), 281_200),
        ("grey", "whole", (1, 3, 324), 168_360),
        ("grey", "whole", (1, 323, 2), 113_710),
        ("grey", "middle", (1, 48, 80), 11_033),
        ("grey", "middle", (1, 201, 199), 33_399),
        ("grey", "middle", (3, 33, 47), 5_363),
        ("colour", "whole", (3, 96, 96), 135_079),
        ("colour", "whole", (1, 33, 47), 101_483),
        ("colour", "whole", (3, 224, 224), 518_590),
        ("colour", "whole", (1, 244, 324), 269_644),
        ("colour", "whole", (3, 324, 323), 875_875),
        ("colour", "middle", (1, 96, 160), 57_250),
        ("colour", "middle", (3, 48, 80), 68_105),
        ("colour", "middle", (3, 201, 199), 236_346),
    ],
)
def test_the_deck_gives_the_hosts_bytes(tmp_path, camera, view, shape, recorded):
    camera, view = Camera(camera), View(view)
    frame, pixels, cycles = prepared_on_the_chip(shape, view, camera, tmp_path)
    picture = through_camera(frame[None].repeat(shape[0], 0), shape, view, camera)
    wanted = network_input(picture, shape[1:], view, crop_row=0)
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
