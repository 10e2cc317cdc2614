"""Small data sets for tests."""

import numpy as np
from PIL import Image

from deckpilot.data.dataset import Dataset, Label, write_labels


def row_numbers(rows=160, columns=160):
    """An image in which every pixel holds its row."""
    return np.repeat(np.arange(rows).astype(np.uint8)[:, None], columns, axis=1)


def make_dataset(folder, labels, images):
    """`labels` are the fields of `Label` after the image's name."""
    folder.mkdir(exist_ok=True)
    for index, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{index}.png")
    rows = (Label(f"{n % len(images)}.png", *label) for n, label in enumerate(labels))
    write_labels(folder, rows, {})
    return Dataset(folder)
