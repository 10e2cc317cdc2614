import random
import struct
import subprocess
import sys

import pytest
from gap8_programs import build

from deckpilot.errors import DeckpilotError
from deckpilot.gap8 import chip, native, zig
from deckpilot.gap8.gvsoc import offline_config, run_on_gvsoc
from deckpilot.gap8.image import flash_image
from deckpilot.gap8.program import Program
from deckpilot.gap8.simulator import Simulator
from deckpilot.gap8.toolchain import library_headers
from deckpilot.gap8.zig import run_compiler

TEXT = """
const uint8_t weights[5000] = {1, 2, 3}, unused[7000] = {4};
GAP8_NOINIT uint8_t input[20000];
uint8_t scratch[30000];
volatile float scale = 0.5f;
int kernel(const uint8_t *, uint8_t *, uint8_t *);
static void task(void *_) { (void)_; scale *= kernel(weights, input, scratch); }
int main(void) { gap8_cluster_start(); gap8_cluster_run(task, 0); return 0; }
"""
KERNEL = "function kernel\nlbu a0, 2(a0)\nret"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("toolchain"), TEXT, KERNEL)


def test_the_same_sources_give_the_same_bytes_anywhere(program, tmp_path):
    folder = tmp_path / "another földer"
    folder.mkdir()
    content = build(folder, TEXT, KERNEL).path.read_bytes()
    assert content == program.path.read_bytes()
    assert b"site-packages" not in content


def test_only_what_is_used_and_initialised_is_loaded(program):
    assert "unused" not in program.symbols
    assert 5000 < program.loaded_bytes < 8000
    assert program.l2_bytes - program.loaded_bytes == 50000
    assert Simulator(program).read(program.symbols["weights"], 4) == bytes([1, 2, 3, 0])


def test_a_program_too_large_for_l2_says_what_is_lacking(program, tmp_path):
    spare = chip.L2_BYTES - program.l2_bytes
    assert build(tmp_path, TEXT.replace("30000", f"{30000 + spare}"), KERNEL).l2_bytes == 512 << 10
    (tmp_path / "test.elf").unlink()
    with pytest.raises(DeckpilotError, match="1,000 more than the chip has"):
        build(tmp_path, TEXT.replace("30000", f"{31000 + spare}"), KERNEL)
    assert not (tmp_path / "test.elf").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("int main(void) { int idle; return 0; }", r"main\.c:3.*unused variable"),
        ("int absent(void); int main(void) { return absent(); }", "undefined symbol: absent"),
    ],
)
def test_a_compiler_error_is_one_line(tmp_path, text, cause):
    with pytest.raises(DeckpilotError, match=cause) as raised:
        build(tmp_path, text)
    assert "\n" not in str(raised.value)


def test_the_library_headers_stand_alone_in_c99(tmp_path):
    for name, text in library_headers().items():
        (tmp_path / name).write_text(text)
    user = '#include "gap8_cluster.h"\nvoid f(void) { gap8_dma_wait(gap8_dma_begin()); }\n'
    (tmp_path / "user.c").write_text(user)
    flags = ["--target=riscv32-freestanding-none", "-std=c99", "-pedantic", "-O2", "-c"]
    run_compiler([*flags, "user.c", "-o", "user.o"], tmp_path, "user.c")
    assert struct.pack("<I", 0x0007E783) in (tmp_path / "user.o").read_bytes()


def test_processes_that_build_the_simulator_at_once_all_get_it(tmp_path):
    script = (
        "import pathlib, sys; from deckpilot.gap8 import native, zig;"
        "zig.cache_folder = lambda: pathlib.Path(sys.argv[1]); native.load_library()"
    )
    native.load_library()  # Warms the compiler's own cache, which the two below keep using.
    (tmp_path / "zig").symlink_to(zig.cache_folder() / "zig")
    racers = [subprocess.Popen([sys.executable, "-c", script, tmp_path]) for _ in range(2)]
    assert [racer.wait() for racer in racers] == [0, 0]
    assert [path.suffix for path in tmp_path.iterdir() if path.name != "zig"] == [".so"]


def test_a_missing_or_foreign_file_is_refused(program, tmp_path):
    other_machine = bytearray(program.path.read_bytes())
    other_machine[18] = 40
    (tmp_path / "arm.elf").write_bytes(other_machine)
    (tmp_path / "empty.elf").touch()
    for name, cause in [("arm", "another processor"), ("empty", "not a GAP8"), ("no", "cannot")]:
        with pytest.raises(DeckpilotError, match=cause):
            Program.load(tmp_path / f"{name}.elf")


def test_a_damaged_file_runs_or_is_refused_in_one_line(program, tmp_path):
    chance, original = random.Random(0), program.path.read_bytes()
    # The headers at both ends of the file, and the code.
    areas = [(0, 150), (len(original) - 440, len(original)), (0x1000, 0x1600)]
    messages = []
    for attempt in range(300):
        content = bytearray(original)
        for _ in range(chance.randint(1, 6)):
            content[chance.randrange(*areas[attempt % 3])] = chance.choice([0, 255, attempt % 256])
        if attempt % 10 == 0:
            del content[chance.randrange(len(content)) :]
        (tmp_path / "damaged.elf").write_bytes(content)
        try:
            Simulator(Program.load(tmp_path / "damaged.elf")).run(cycle_limit=200_000)
        except DeckpilotError as error:
            messages.append(str(error))
    assert 50 < len(messages) < 300
    assert all("damaged.elf" in message and "\n" not in message for message in messages)


def loaded_by(image):
    end, count, entry, vectors = struct.unpack_from("<4I", image)
    assert (end, entry, vectors) == (len(image), chip.L2_BASE + 0x80, chip.L2_BASE)
    areas = {}
    for offset, address, size, blocks in struct.iter_unpack("<4I", image[16 : 16 + 16 * count]):
        assert (offset % 1024, size % 4, blocks) == (0, 0, (size + 1023) // 1024)
        areas[address] = image[offset : offset + size]
    return areas


def test_an_image_holds_the_program_under_the_writes(program):
    code = program.segments[0].data
    far = chip.L2_BASE + 0x10000
    areas = loaded_by(flash_image(program, {chip.L2_BASE + 1: b"ab", far + 3: b"cd"}))
    assert areas == {chip.L2_BASE: code[:1] + b"ab" + code[3:], far: b"\0\0\0cd\0\0\0"}


@pytest.mark.parametrize(
    ("writes", "cause"),
    [
        ({chip.ROM_L2_LIMIT - 1: b"ab"}, "boot ROM cannot load"),
        ({chip.L1_BASE: b"a"}, "boot ROM cannot load"),
        ({chip.L2_BASE + 0x10000 + 8 * i: b"a" for i in range(16)}, "17 separate areas"),
    ],
)
def test_an_image_that_cannot_boot_is_refused(program, writes, cause):
    with pytest.raises(DeckpilotError, match=cause):
        flash_image(program, writes)


def test_a_missing_gvsoc_names_the_variable(program, tmp_path, monkeypatch):
    monkeypatch.delenv("GAP_SDK_HOME", raising=False)
    with pytest.raises(DeckpilotError, match="GAP_SDK_HOME is not set"):
        run_on_gvsoc(program, {})
    monkeypatch.setenv("GAP_SDK_HOME", str(tmp_path))
    with pytest.raises(DeckpilotError, match="gvsoc_launcher is missing"):
        run_on_gvsoc(program, {})


def test_gvsoc_is_configured_without_its_network_parts():
    board = {
        "vp_comps": ["chip", "dpi", "flash"],
        "vp_bindings": [["chip->uart0", "dpi->uart0"], ["chip->hyper0", "flash->input"]],
        "tb_comps": ["wifi", "jtag_proxy"],
        "tb_bindings": [["chip->spim1", "wifi->input"]],
        **{name: {} for name in ("chip", "dpi", "flash", "wifi", "jtag_proxy")},
    }
    config = offline_config({"system_tree": {"board": board}}, "flash.img")
    assert not any(word in str(config) for word in ("wifi", "jtag", "dpi"))
    assert config["gvsoc"]["proxy"] == {"enabled": False}
