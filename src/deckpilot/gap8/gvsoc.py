"""Running a program on the user's GVSoC, the vendor's simulator."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from deckpilot.errors import DeckpilotError
from deckpilot.gap8.image import flash_image
from deckpilot.gap8.program import Program

DEFAULT_TIMEOUT_S = 300.0

_INSTALL = "install/workstation"
_LAUNCHER = f"{_INSTALL}/bin/gvsoc_launcher"
# The SDK's own modules expand its description of the board. They run in a process of their own.
_EXPAND_BOARD = """
import json, sys, json_tools
board = json_tools.import_config_from_file(
    "config/ai_deck.json", find=True, interpret=True, gen=True, paths=[sys.argv[1]])
with open("board.json", "w") as file:
    json.dump(board.get_dict(), file)
"""
# Fuse 0 selects booting from flash, and fuse 37 HyperFlash.
_FUSES = {0: 0x12, 37: 1}
_FUSE_BYTES = 128
_IMAGE_FILE, _OUTPUT_FILE, _ERRORS_FILE = "flash.img", "stdout", "stderr"


def run_on_gvsoc(
    program: Program,
    writes: Mapping[int, bytes],
    appended: bytes = b"",
    timeout_s: float = DEFAULT_TIMEOUT_S,
) -> str:
    """Boot the program from flash with `writes` (address to data) loaded too; return its console.

    `appended` follows the program in flash. GVSoC drops a last line that has no newline.
    """
    sdk = _find_sdk()
    image = flash_image(program, writes, appended)
    with _workplace(sdk, image, lambda board: offline_config(board, _IMAGE_FILE)) as folder:
        return _run(_launch(sdk), sdk, folder, timeout_s, f"{program.path} on GVSoC")


def offline_config(description: dict[str, Any], image_name: str) -> dict[str, Any]:
    """GVSoC's configuration for the board, without any of the parts that can open a socket."""
    board = description["system_tree"]["board"]
    # "dpi" hosts the Wi-Fi model, the JTAG proxy, the UART's terminal and the camera.
    for device in ("dpi", *board.pop("tb_comps"), "tb_bindings"):
        del board[device]
    board["vp_comps"].remove("dpi")
    board["vp_bindings"] = [
        ends for ends in board["vp_bindings"] if not any(end.startswith("dpi->") for end in ends)
    ]
    board["flash"] |= {"preload_file": image_name, "writeback": False}
    no_traces = {"enabled": False, "include_regex": [], "exclude_regex": []}
    return description | {
        "gvsoc": {
            "sa-mode": True,
            "debug-mode": False,
            "proxy": {"enabled": False},
            "traces": no_traces | {"level": "debug", "format": "long"},
            "events": no_traces | {"include_raw": [], "format": "fst", "files": [], "traces": {}},
        }
    }


def _find_sdk() -> Path:
    home = os.environ.get("GAP_SDK_HOME")
    if not home:
        raise DeckpilotError("GAP_SDK_HOME is not set; point it at a GAP SDK with GVSoC built")
    sdk = Path(home).expanduser().resolve()
    if not os.access(sdk / _LAUNCHER, os.X_OK):
        raise DeckpilotError(
            f"{sdk / _LAUNCHER} is missing; build the SDK's GVSoC for the AI-deck, "
            "or correct GAP_SDK_HOME"
        )
    return sdk


def _environment(sdk: Path) -> dict[str, str]:
    install = sdk / _INSTALL
    modules = (sdk / "utils/gapy", sdk / "utils/gap_configs/python", install / "python")
    libraries = filter(None, (str(install / "lib"), os.environ.get("LD_LIBRARY_PATH")))
    return os.environ | {
        "INSTALL_DIR": str(install),
        "GVSOC_PATH": str(install / "python"),
        "PULP_CONFIGS_PATH": str(sdk / "utils/gap_configs/configs"),
        "PYTHONPATH": os.pathsep.join(map(str, modules)),
        "PULP_CONFIG_FILE": "config.json",
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
    }


def _launch(sdk: Path) -> list[str]:
    return [str(sdk / _LAUNCHER), "--config=config.json"]


@contextmanager
def _workplace(
    sdk: Path, image: bytes, configure: Callable[[dict[str, Any]], dict[str, Any]]
) -> Iterator[Path]:
    """A folder with all that GVSoC needs to boot the image."""
    with tempfile.TemporaryDirectory(prefix="deckpilot-gvsoc-") as name:
        folder = Path(name)
        expand = [sys.executable, "-B", "-c", _EXPAND_BOARD, str(sdk / "utils/gap_configs/configs")]
        _run(expand, sdk, folder, DEFAULT_TIMEOUT_S, f"reading the AI-deck's description in {sdk}")
        board = json.loads((folder / "board.json").read_bytes())
        (folder / "config.json").write_text(json.dumps(configure(board)))
        (folder / _IMAGE_FILE).write_bytes(image)
        fuses = (_FUSES.get(byte, 0) >> bit & 1 for bit in range(8) for byte in range(_FUSE_BYTES))
        (folder / "efuse_preload.data").write_text(" ".join(map(str, fuses)))
        yield folder


@contextmanager
def _started(command: Sequence[str], sdk: Path, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    with (
        (folder / _OUTPUT_FILE).open("wb") as output,
        (folder / _ERRORS_FILE).open("wb") as errors,
        subprocess.Popen(
            command,
            cwd=folder,
            env=_environment(sdk),
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield process
        finally:
            # Also on Ctrl-C, which does not reach a process in a session of its own.
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def _run(command: Sequence[str], sdk: Path, folder: Path, timeout_s: float, subject: str) -> str:
    with _started(command, sdk, folder) as process:
        try:
            status = process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            raise _timeout(subject, timeout_s) from None
    if status != 0:
        raise _failure(status, folder, subject)
    return (folder / _OUTPUT_FILE).read_text("utf-8", "replace")


def _timeout(subject: str, timeout_s: float) -> DeckpilotError:
    return DeckpilotError(
        f"{subject} did not end within {timeout_s:g} s; "
        "run it on the built-in simulator, which names the cause of a hang"
    )


def _failure(status: int, folder: Path, subject: str) -> DeckpilotError:
    errors, output = (
        (folder / name).read_text("utf-8", "replace").strip()
        for name in (_ERRORS_FILE, _OUTPUT_FILE)
    )
    last_line = (errors or output or "no output").splitlines()[-1]
    return DeckpilotError(f"{subject} ended with status {status}: {last_line}")
