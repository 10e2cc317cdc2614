"""Importing frames into a data set, new or not. Whatever the set holds already stays."""

import csv
import hashlib
import json
import logging
import math
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from deckpilot.data.dataset import Dataset
from deckpilot.data.label_reader import find_columns
from deckpilot.data.labels import (
    DATA_SET,
    DESCRIPTION_FILE,
    LABELS_FILE,
    Label,
    read_description,
    write_labels,
)
from deckpilot.data.table import TextTable, name_key
from deckpilot.files import adding_to_folder, check_folder, file_digest, kept_folder

_PLAIN_NAME = re.compile(r"images/\d{7}\.png")
_Row = dict[str, str]


class NewFrame(NamedTuple):
    number: int
    png: bytes
    label: Label | None  # None for one that is left out; `image` is filled in here


def check_extendable(folder: Path) -> None:
    check_folder(folder, DATA_SET)
    if (folder / LABELS_FILE).exists():
        Dataset(folder)


def add_frames(
    folder: Path,
    frames: Iterable[NewFrame],
    recipe: Mapping[str, object],
    digest: str,
    subject: str,
) -> int:
    """Returns how many were added. `digest` identifies their source.

    Rows from an earlier import of that source and subject give way, so that no frame is there
    twice, and the file as it was goes to `kept/`.
    """
    recipe = {**recipe, "digest": digest}
    with adding_to_folder(folder, DATA_SET, (LABELS_FILE, DESCRIPTION_FILE)) as staging:
        is_new, description = not (folder / LABELS_FILE).exists(), read_description(folder)
        first = description["recipe"] if isinstance(description["recipe"], dict) else {}
        is_first = first.get("digest") == digest or (is_new and not (folder / "images").exists())
        prefix = "images/" if is_first else f"images/{digest[:8]}-"
        pictures: dict[str, str] = {}  # the digest of each name's image

        def labels() -> Iterator[Label]:
            (staging / "images").mkdir()
            for number, png, label in frames:
                name = f"{prefix}{number:07d}.png"
                pictures[name] = hashlib.sha256(png).hexdigest()
                if label:
                    (staging / name).write_bytes(png)
                    yield label._replace(image=name)

        count = write_labels(staging, labels(), recipe)
        if is_new:
            return count
        # An import that recorded no digest is known by its source's name and its images.
        undigested = "digest" not in first and first.get("source") == recipe["source"]
        others = set[str]()
        contents = set(pictures.values()) if undigested else set()

        def gives_way(row: _Row) -> bool:
            image = row["image"].strip().replace("\\", "/").removeprefix("./")
            is_same = image in pictures or bool(
                contents
                and _PLAIN_NAME.fullmatch(image)
                and file_digest(folder / image) in contents
            )
            named = row.get("subject", "").strip()
            if is_same and named and subject and name_key(named) != name_key(subject):
                others.add(named)
                return False
            return is_same

        columns = _merge_labels(folder, staging, gives_way)
        _merge_descriptions(description, staging, columns)
    for other in others:
        logging.getLogger(__name__).warning(
            "note: these frames are in the set as %r too; delete those rows if that is wrong", other
        )
    return count


def _merge_labels(folder: Path, staging: Path, gives_way: Callable[[_Row], bool]) -> dict[str, str]:
    """The user's separator, title, columns and units stay. Returns each quantity's column."""
    earlier, merged = folder / LABELS_FILE, staging / "merged"
    with (staging / LABELS_FILE).open(encoding="utf-8", newline="") as file:
        added = list(csv.DictReader(file))
    with earlier.open(encoding="utf-8-sig", newline="") as file:
        table = TextTable(file, "image")
        columns = find_columns(table.header, table.header_row)
        header, filled = table.header, set[str]()
        decimal_comma = False
        for block in table.blocks():
            filled |= {name for name in header if any(block.text(name))}
            decimal_comma |= any("," in cell for cell in block.text(columns["x"]))
        added = [_converted(row, columns, decimal_comma) for row in added]
        more = [name for name in added[0] if name not in header and any(r[name] for r in added)]
        # Once some rows have an attitude, all need one.
        level = {columns.get(q, f"{q}_deg") for q in ("pitch", "roll")} - filled
        file.seek(0)
        gone, width, header = [], len(header), [*header, *more]
        with earlier.open("rb") as start:
            encoding = "utf-8-sig" if start.read(3) == "\ufeff".encode() else "utf-8"
        with merged.open("w", encoding=encoding, newline="") as output:
            output.writelines(islice(file, table.header_row - 1))
            records = csv.reader(file, delimiter=table.delimiter, skipinitialspace=True)
            writer = csv.writer(output, delimiter=table.delimiter)
            writer.writerow([*next(records), *more])
            for record in records:
                cells = (record + [""] * len(header))[:width] + [""] * len(more)
                if gives_way(dict(zip(header, cells, strict=True))):
                    gone.append(cells)
                elif "".join(cells).strip():
                    writer.writerow(
                        "0" if name in level else cell
                        for name, cell in zip(header, cells, strict=True)
                    )
            new = [[row.get(name, "") for name in header] for row in added]
            writer.writerows(new)
    os.replace(merged, staging / LABELS_FILE)
    if gone and gone != new:
        (kept := staging / kept_folder(folder)).mkdir(parents=True)
        shutil.copyfile(earlier, kept / LABELS_FILE)
    return columns


def _converted(row: _Row, columns: Mapping[str, str], decimal_comma: bool) -> _Row:
    converted = {}
    for name, cell in row.items():
        quantity, _, unit = name.rpartition("_")
        if unit in ("m", "deg"):
            name = columns.get(quantity, name)
            if cell and "_rad" in name:
                cell = f"{math.radians(float(cell)):.6f}"
            cell = cell.replace(".", ",") if decimal_comma else cell
        converted[name] = cell
    return converted


def _merge_descriptions(earlier: dict[str, Any], staging: Path, columns: Mapping[str, str]) -> None:
    new = read_description(staging)
    small = [columns.get(name.removesuffix("_deg"), name) for name in new["small_angles"]]
    earlier["small_angles"] += [name for name in small if name not in earlier["small_angles"]]
    if new["recipe"] != earlier["recipe"] and new["recipe"] not in earlier["added"]:
        earlier["added"] = [*earlier["added"], new["recipe"]]
    (staging / DESCRIPTION_FILE).write_text(json.dumps(earlier, indent=2) + "\n", "utf-8")
