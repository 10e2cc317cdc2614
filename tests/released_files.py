"""The files in `released/`, ready to use."""

import shutil
import tarfile
from pathlib import Path

RELEASED = Path(__file__).with_name("released")


def unpack(folder):
    for path in filter(Path.is_file, RELEASED.iterdir()):
        if path.name.endswith(".tar.xz"):
            with tarfile.open(path) as archive:
                archive.extractall(folder, filter="data")
        else:
            shutil.copy(path, folder)
