"""The lines of the pilot's and the follower's C that their Python tests miss. It needs GCC."""

import ctypes
import multiprocessing
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from deckpilot.firmware import native

ROOT = Path(__file__).resolve().parent.parent
TESTS = [ROOT / "tests/firmware" / f"test_{name}.py" for name in ("pilot", "follower")]


def run_tests(folder):
    def instrumented(_name, sources, _cpu):
        for name, text in sources.items():
            (folder / name).write_text(text, "utf-8")
        files = [name for name in sources if name.endswith(".c")]
        subprocess.run(["gcc", "--coverage", "-fPIC", "-c", *files], cwd=folder, check=True)
        objects = [f"{name[:-2]}.o" for name in files]
        link = ["gcc", "--coverage", "-shared", *objects, "-lm", "-o", "pilot.so"]
        subprocess.run(link, cwd=folder, check=True)
        return ctypes.CDLL(str(folder / "pilot.so"))

    native.host_library = instrumented
    sys.exit(pytest.main(["-q", *map(str, TESTS)]))


def main():
    names = [name for name in native.flight_sources() if name.endswith(".c")]
    with tempfile.TemporaryDirectory() as folder:
        # The counts are written when the process ends.
        tests = multiprocessing.get_context("spawn").Process(target=run_tests, args=(Path(folder),))
        tests.start()
        tests.join()
        report = subprocess.check_output(["gcov", "--stdout", *names], cwd=folder, text=True)
    counts = [line for line in report.splitlines() if line.partition(":")[0].strip()[-1:] != "-"]
    missed = [line for line in counts if "#####" in line]
    print(*missed, f"{len(counts) - len(missed)} of {len(counts)} lines were run.", sep="\n")
    if missed or tests.exitcode:
        sys.exit("the tests fail, or miss a line")


if __name__ == "__main__":
    main()
