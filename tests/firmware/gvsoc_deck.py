"""A flash image on GVSoC, with its camera and its UART."""

import os
import select
import time
from contextlib import contextmanager

from PIL import Image

from deckpilot.gap8 import gvsoc

# The camera model sends this many rows and columns, whatever its registers say.
CAMERA_SIZE = (244, 324)
_UART_FILE = "uart"
_PWM_BASE, _PWM_BYTES = 0x1A10_5000, 0x1000


def talk_on_gvsoc(image, frames, answer, timeout_s):
    """Boot a flash image with a camera and a UART, and run it until `answer` returns None.

    `answer` gets what the chip sends on the UART, up to a newline byte or by the kilobyte, and
    returns what the chip is sent. The camera repeats `frames`, of CAMERA_SIZE; they are black
    unless `camera_shows_frames()`.
    """
    sdk, subject = gvsoc._find_sdk(), "the flash image on GVSoC"
    with (
        gvsoc._workplace(sdk, image, deck_config) as folder,
        _terminal(folder / _UART_FILE) as uart,
    ):
        for index, frame in enumerate(frames):
            Image.fromarray(frame).save(folder / f"frame{index}.pgm")
        deadline = time.monotonic() + timeout_s
        with gvsoc._started(gvsoc._launch(sdk), sdk, folder) as process:
            while process.poll() is None:
                if time.monotonic() > deadline:
                    raise gvsoc._timeout(subject, timeout_s)
                if select.select([uart], [], [], 0.1)[0]:
                    if (reply := answer(os.read(uart, 4096))) is None:
                        return
                    os.write(process.stdin.fileno(), reply)
        raise gvsoc._failure(process.returncode, folder, subject)


def camera_shows_frames():
    """Whether the user's camera model was built with GraphicsMagick, which reads its files."""
    return b"GraphicsMagick" in (gvsoc._find_sdk() / gvsoc._INSTALL / "lib/camera.so").read_bytes()


def deck_config(description):
    """`gvsoc.offline_config` with the camera, and with the UART from standard input to a file."""
    board = description["system_tree"]["board"]
    devices = {
        "camera": board["camera"] | {"image-stream": "frame%d.pgm"},
        "uart": board["uart"]
        | {"stdin": True, "stdout": False, "telnet": False, "tx_file": _UART_FILE},
    }
    host = board["dpi"]
    wires = [
        ends for ends in board["tb_bindings"] if any(end.split("->")[0] in devices for end in ends)
    ]
    config = gvsoc.offline_config(description, gvsoc._IMAGE_FILE)
    board |= devices | {"dpi": host, "tb_comps": list(devices), "tb_bindings": wires}
    board["vp_comps"].append("dpi")
    board["vp_bindings"] += [
        ["dpi_clock->out", "dpi->clock"],
        ["chip->uart0", "dpi->uart0"],
        ["chip->i2c0", "dpi->i2c0"],
        ["dpi->cpi0", "chip->cpi0_pad"],
    ]
    # GVSoC has no PWM, and hangs the core that touches it. Plain memory takes its place.
    soc = board["chip"]["soc"]
    soc["pwm"] = soc["l2"] | {"size": _PWM_BYTES}
    soc["vp_comps"].append("pwm")
    soc["apb_ico"]["vp_ports"].append("pwm")
    place = {"base": _PWM_BASE, "size": _PWM_BYTES, "remove_offset": _PWM_BASE}
    soc["apb_ico"]["mappings"]["pwm"] = {key: hex(value) for key, value in place.items()}
    soc["vp_bindings"].append(["apb_ico->pwm", "pwm->input"])
    return config


@contextmanager
def _terminal(path):
    """Reads what is written to `path`. Writes to a plain file would wait in GVSoC's buffer."""
    import tty  # Not on Windows, where GVSoC does not run either.

    reader, writer = os.openpty()
    try:
        tty.setraw(writer)
        path.symlink_to(os.ttyname(writer))
        yield reader
    finally:
        os.close(reader)
        os.close(writer)
