"""Commands on a full disk, with names that are not Unicode, and on an ASCII terminal."""

import io
import os
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from deckpilot.cli.main import main
from live_sim import until
from released_files import unpack

ODD = os.fsdecode(b"caf\xe9 \xc3\xa9 $a$ [b] 'c' %s ")
TINY = "--width 0.01 --crop 64 --epochs 1 --batch-size 4"
WRITERS = [
    "render -o out --frames 2 --jobs 1",
    "import recording --mocap mocap.csv --offset 2 --subject Zoë -o out",
    "train dataset -o out --from checkpoint.pt --epochs 1 --batch-size 4",
    "export checkpoint.pt -o out.onnx",
    "quantize float.onnx --calibrate dataset -o out.onnx",
    "build middle.onnx -o out",
    "report flight.csv -o out.html",
    "geopose render -o out --places 1 --views 1 --side 64",
    "geopose predict networks city.j2k -o out",
    f"geopose train cities -o out {TINY}",
]
READERS = [
    "evaluate int8.onnx dataset",
    "predict middle.onnx ramp.png",
    "geopose score predictions predictions",
]


@contextmanager
def full_disk(room):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Every file in it has an odd name."""
    unpack(folder := tmp_path_factory.mktemp("odd"))
    (folder / "geopose").rename(folder / "networks")
    (folder / "recording/mocap.csv").rename(folder / "mocap.csv")
    shutil.copy(min((folder / "cities").glob("*.j2k")), folder / "city.j2k")
    for path in list(folder.iterdir()):
        path.rename(folder / (ODD + path.name))
    return folder


def run_on_ascii_terminal(command, folder, output):
    """The exit status or message."""
    paths = {path.name.removeprefix(ODD): path for path in folder.iterdir()}
    paths |= {f"out{ending}": output / f"{ODD}{ending}" for ending in ("", ".onnx", ".html")}
    name, *words = command.split()
    arguments = ["deckpilot", name, *(str(paths.get(word, word)) for word in words)]
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii")
    with (
        patch("sys.argv", arguments),
        redirect_stdout(terminal),
        redirect_stderr(io.StringIO()),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    return ending.value.code


@pytest.mark.parametrize("command", [*WRITERS, *READERS])
def test_odd_names_and_an_ascii_terminal(folder, tmp_path, command):
    assert not run_on_ascii_terminal(command, folder, tmp_path)
    assert len(os.listdir(tmp_path)) == (command in WRITERS)


@pytest.mark.parametrize("command", WRITERS)
def test_a_full_disk_is_explained_and_leaves_nothing(folder, tmp_path, command):
    with full_disk(room=300):
        message = run_on_ascii_terminal(command, folder, tmp_path)
    assert "make room" in message
    assert not os.listdir(tmp_path)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux")
def test_a_full_standard_output_is_explained(folder):
    model, image = (folder / (ODD + name) for name in ("middle.onnx", "ramp.png"))
    with open("/dev/full", "w") as full:
        command = sys.executable, "-m", "deckpilot", "predict", model, image, "--json"
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "make room" in result.stderr


@pytest.mark.skipif(not Path("/proc/thread-self/children").exists(), reason="needs Linux")
def test_a_terminated_render_leaves_no_worker_and_no_folder(tmp_path):
    command = sys.executable, "-m", "deckpilot", "render", "--frames", "100000", "--jobs", "2"
    with subprocess.Popen([*command, "-o", tmp_path / "out"], stdout=subprocess.PIPE) as process:
        try:
            until(lambda: _children(process) > 2, seconds=200)  # one only tracks resources
        finally:
            process.terminate()
        process.communicate(timeout=60)  # the workers share the pipe, which closes with the last
    assert not os.listdir(tmp_path)


def _children(process):
    return sum(
        len(path.read_text().split())
        for path in Path(f"/proc/{process.pid}").glob("task/*/children")
    )
