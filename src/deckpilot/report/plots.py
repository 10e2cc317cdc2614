"""Plots that several reports use."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure


def stacked_bars(bars: Sequence[tuple[str, Mapping[str, float]]], unit: str) -> Figure:
    """One horizontal bar for each name, made of the same parts."""
    figure = Figure(figsize=(9, 1.4 + 0.32 * len(bars)), layout="constrained")
    axes = figure.subplots()
    left = np.zeros(len(bars))
    for part in bars[0][1]:
        widths = np.array([parts[part] for _, parts in bars])
        axes.barh(range(len(bars)), widths, left=left, label=part)
        left += widths
    axes.set_yticks(range(len(bars)), [name for name, _ in bars], parse_math=False)
    axes.invert_yaxis()
    axes.set_xlabel(unit)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure
