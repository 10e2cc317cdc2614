"""The paper's figures 4 to 7, and what a wrong attitude costs, drawn from a study."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from deckpilot.data.store import FrameStore
from deckpilot.geometry import Doubles
from deckpilot.studies.offline.plan import Candidate, Head
from deckpilot.studies.offline.runs import Results
from deckpilot.studies.offline.scores import (
    AXES,
    DELAYS_MS,
    ERROR_DEGREES,
    PITCH_BINS,
    plain_views,
    swept_views,
)
from deckpilot.studies.offline.tables import POSITION
from deckpilot.studies.offline.task import COPIES
from deckpilot.train.pose.augment import augment

_OWN_COLOURS = {Head.GEOMETRIC: "C2", Head.GEOMETRY_ONLY: "C8", Head.ALL_INPUTS: "C4"}
_LOWEST_R2 = -0.25  # shown in figure 7


def augmentations(store: FrameStore) -> Figure:
    """One frame at five crops, then ten copies as training sees them."""
    swept, random = swept_views(store), np.random.default_rng(0)
    frame = np.bincount(swept.frames).argmax()
    rows = swept.rows[swept.frames == frame]
    spread = rows[np.linspace(0, len(rows) - 1, COPIES // 2).astype(int)]
    crops = store.crops(np.full(len(spread), frame), spread)
    drawn = store.crops(np.full(COPIES, frame), random.choice(rows, COPIES))
    drawn[::2] = drawn[::2, :, ::-1]
    torch.manual_seed(0)
    copies = augment(torch.from_numpy(drawn)).numpy()

    figure = Figure(figsize=(10, 4), layout="constrained")
    grid = figure.subplots(3, len(spread), subplot_kw={"xticks": [], "yticks": []})
    for axes, image in zip(grid.flat, (*crops, *copies), strict=True):
        axes.imshow(image, cmap="gray", vmin=0, vmax=255)
    for axes, row in zip(grid[0], spread, strict=True):
        axes.set_title(f"crop from row {row}", fontsize=10)
    for axes, name in zip(grid[:, 0], ("cropped", "augmented", "augmented"), strict=True):
        axes.set_ylabel(name)
    return figure


def pitch_shares(store: FrameStore) -> tuple[NDArray[np.int64], Doubles, Doubles]:
    """Whole degrees, and the share of the samples at each without and with pitch augmentation."""
    degrees = np.arange(-45, 46)
    plain, swept = (
        np.histogram(views.pitch_degrees(store), np.append(degrees, 46) - 0.5)[0] / len(views.rows)
        for views in (plain_views(store), swept_views(store))
    )
    return degrees, plain, swept


def pitch_distributions(stores: Mapping[str, FrameStore]) -> Figure:
    figure = Figure(figsize=(10, 3), layout="constrained")
    panels = figure.subplots(1, len(stores), sharey=True)
    for axes, (name, store) in zip(panels, stores.items(), strict=True):
        degrees, plain, swept = pitch_shares(store)
        axes.bar(degrees, 100 * plain, 1, color="C3", alpha=0.6, label="without augmentation")
        axes.bar(degrees, 100 * swept, 1, color="C0", alpha=0.6, label="with pitch augmentation")
        axes.set(title=name, xlabel="pitch (degrees)", xlim=(-35, 35))
    panels[0].set_ylabel("samples (%)")
    panels[0].legend(frameon=False, fontsize=9)
    return figure


def overall(results: Results) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    plain, swept = figure.subplots(1, 2, sharey=True)
    for index, (contender, seeds) in enumerate(results.items()):
        places = np.arange(len(POSITION)) + 0.15 * (index - (len(results) - 1) / 2)
        style = _style(contender) | {"linestyle": ""}
        for axes, r2 in (plain, [s["plain"] for s in seeds]), (swept, [s["swept"] for s in seeds]):
            low, median, high = np.quantile(r2, (0, 0.5, 1), axis=0)[:, : len(POSITION)]
            axes.vlines(places, low, high, color=style["color"])
            axes.plot(places, median, **style)
    for axes, title in (plain, "A: plain test set"), (swept, "B: test set at every pitch"):
        axes.set_xticks(range(len(POSITION)), POSITION)
        axes.set_title(title)
        axes.grid(axis="y", alpha=0.3)
    plain.set_ylabel("R²")
    return _with_legend(figure, results)


def by_pitch(results: Results) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = figure.subplots(1, len(POSITION), sharey=True)
    for index, (axes, name) in enumerate(zip(panels, POSITION, strict=True)):
        for contender, seeds in results.items():
            r2 = np.array([scores["by_pitch"] for scores in seeds])
            _curve(axes, contender, PITCH_BINS, r2[..., index])
        axes.set(title=name, xlabel="pitch (degrees)")
        axes.grid(alpha=0.3)
    panels[0].set(ylabel="R²", ylim=(max(panels[0].get_ylim()[0], _LOWEST_R2), 1))
    return _with_legend(figure, results)


def by_fault(results: Results) -> Figure:
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    wrong, late = figure.subplots(1, 2, sharey=True)
    for contender, seeds in results.items():
        errors = np.array([[scores["plain"], *scores["by_error"]] for scores in seeds])
        _curve(wrong, contender, (0, *ERROR_DEGREES), errors[..., AXES.index("z")])
        delays = np.array([[scores["plain"], *scores["by_delay"]] for scores in seeds])
        _curve(late, contender, (0, *DELAYS_MS)[: delays.shape[1]], delays[..., AXES.index("z")])
    wrong.set(xlabel="error added to the pitch (degrees)", ylabel="R² of z")
    late.set(xlabel="delay of the attitude (ms)", visible=delays.shape[1] > 1)
    for axes in (wrong, late):
        axes.grid(alpha=0.3)
    return _with_legend(figure, results)


def _curve(axes: Axes, contender: Candidate, places: Sequence[int], seeds: Doubles) -> None:
    low, median, high = np.quantile(seeds, (0, 0.5, 1), axis=0)
    style = _style(contender)
    axes.fill_between(places, low, high, color=style["color"], alpha=0.12, linewidth=0)
    axes.plot(places, median, markersize=4, **style)


def _style(contender: Candidate) -> dict[str, Any]:
    """As in the paper: red without augmentation, blue with it, and hollow if stateless."""
    colour = _OWN_COLOURS.get(contender.head, "C0" if contender.augmented else "C3")
    hollow = contender.head is Head.STATELESS
    return {
        "color": colour,
        "marker": "D" if contender.head in _OWN_COLOURS else "o",
        "markerfacecolor": "white" if hollow else colour,
        "linestyle": "--" if hollow else "-",
    }


def _with_legend(figure: Figure, results: Results) -> Figure:
    lines = [Line2D([], [], label=contender.name, **_style(contender)) for contender in results]
    figure.legend(handles=lines, loc="outside upper center", ncols=5, frameon=False)
    return figure
