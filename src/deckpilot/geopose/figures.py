"""The paper's figures 5 to 7."""

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure

from deckpilot.geometry import Doubles, wrap_angle
from deckpilot.geopose.cleaning import filled
from deckpilot.geopose.measures import multidimensional_scaling, pose_misses
from deckpilot.geopose.networks import Autoencoder
from deckpilot.geopose.pose import Pose
from deckpilot.geopose.rectify import rectified
from deckpilot.geopose.store import Store

_MAX_POINTS = 1000
_EXAMPLES = 4
_NAMES = ("scale (px/dam)", "angle (rad)")
_PAPER_UNITS = np.array([10, 1])


def codes_figure(store: Store, autoencoder: Autoencoder) -> Figure:
    """Of each image's central crop."""
    labelled = [index for index, pose in enumerate(store.poses) if pose]
    images = labelled[:: -(-len(labelled) // _MAX_POINTS)]
    side, device, codes = autoencoder.design.crop, next(autoencoder.parameters()).device, []
    for index in images:
        rgb = store.get(index, "rgb")
        top, left = ((length - side) // 2 for length in rgb.shape[:2])
        crop = torch.tensor(rgb[None, top : top + side, left : left + side], device=device)
        with torch.no_grad():
            codes.append(autoencoder.encode(crop.permute(0, 3, 1, 2))[0].cpu().numpy())
    points = multidimensional_scaling(np.array(codes, np.float64))
    scales, angles = (np.array([store.views[index].pose for index in images]) * _PAPER_UNITS).T
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    colourings = (scales, "viridis"), (angles % (2 * np.pi), "hsv")
    for axes, name, (values, colours) in zip(
        figure.subplots(1, 2), _NAMES, colourings, strict=True
    ):
        figure.colorbar(axes.scatter(*points.T, c=values, cmap=colours, s=12), label=name)
        axes.set(xticks=[], yticks=[])
    return figure


def heights_figure(store: Store, images: list[int], poses: Doubles, reduction: int) -> Figure:
    """From each city, the image with the most unknown heights."""
    gaps = {index: np.isnan(store.get(index, "measured")).mean() for index in images}
    usable = sorted(images, key=lambda index: gaps[index] % 1)  # nothing to see if all is unknown
    chosen = sorted({store.views[index].city: index for index in usable}.items())[:_EXAMPLES]
    figure = Figure(figsize=(10, 0.3 + 1.85 * len(chosen)), layout="constrained")
    rows = figure.subplots(len(chosen), 5, squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    colours = colormaps["viridis"].with_extremes(bad="white")
    for row, (city, index) in zip(rows, chosen, strict=True):
        rgb = np.array(store.get(index, "rgb"))
        measured = store.get(index, "measured").astype(np.float32)
        predicted = store.get(index, "predicted").astype(np.float32)
        whole, pose = filled(measured, predicted), Pose(*poses[images.index(index)])
        row[0].imshow(rgb)
        row[0].set_ylabel(city.encode(errors="replace").decode(), parse_math=False)
        for axes, heights in zip(row[1:4], (measured, predicted, whole), strict=True):
            shown = axes.imshow(heights, colours, vmin=0, vmax=max(float(whole.max()), 1))
        row[4].imshow(rectified(rgb, predicted, pose.resized(1 / reduction)))
        figure.colorbar(shown, ax=row[3], label="m")
    titles = "image", "measured", "predicted", "holes filled", "rectified"
    for axes, title in zip(rows[0], titles, strict=True):
        axes.set_title(title)
    return figure


def pose_figure(predicted: Doubles, true: Doubles) -> Figure:
    predicted, true = predicted * _PAPER_UNITS, true * _PAPER_UNITS
    true[:, 1] %= 2 * np.pi
    predicted[:, 1] = true[:, 1] + wrap_angle(predicted[:, 1] - true[:, 1])  # the nearest turn
    figure = Figure(figsize=(11, 5.4), layout="constrained")
    rows = zip(figure.subplots(2, 4), _NAMES, predicted.T, true.T, strict=True)
    for (against, spread, histogram, ranked), name, ours, theirs in rows:
        against.axline((theirs.mean(),) * 2, slope=1, color="0.7", zorder=0)
        against.scatter(theirs, ours, s=10)
        against.set(xlabel=f"true {name}", ylabel="predicted")
        spread.hist([theirs, ours], 12, label=["true", "predicted"])
        spread.set(xlabel=name, ylabel="images")
        spread.margins(y=0.3)
        spread.legend(frameon=False, ncols=2, fontsize="small", columnspacing=1)
        histogram.hist(abs(ours - theirs), 20)
        histogram.set(xlabel=f"error in {name}", ylabel="images")
        ranked.plot(np.sort(abs(ours - theirs)))
        ranked.set(xlabel="images, sorted", ylabel=f"error in {name}")
    return figure


def nadir_figure(predicted: Doubles, true: Doubles) -> Figure:
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    axes.scatter(true[:, 0] * _PAPER_UNITS[0], np.degrees(pose_misses(predicted, true)[1]), s=12)
    axes.set(xlabel=f"true {_NAMES[0]}", ylabel="angle error (°)")
    return figure
