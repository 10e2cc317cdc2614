"""Heights, scale and angle for new images, as the challenge wants them handed in."""

from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image

from deckpilot.geopose import cleaning, formats, rasters, tiling
from deckpilot.geopose.catalogue import check_distinct, find_images
from deckpilot.geopose.checkpoint import load_network
from deckpilot.geopose.networks import HeightNetwork, Inputs, PoseNetwork
from deckpilot.geopose.pose import Heights, Pixels, Pose
from deckpilot.geopose.rectify import rectified
from deckpilot.geopose.submission import adding_predictions, outputs_of
from deckpilot.geopose.units import Unit
from deckpilot.report.progress import tracked
from deckpilot.train.machines import joined
from deckpilot.train.runs import MODEL_FILE

HEIGHTS_FOLDER = "heights"


def pose_folder(inputs: Inputs) -> str:
    return f"pose-{inputs}"


class Ensemble:
    """The U-Net and the pose network of a training run."""

    def __init__(self, run: Path, device: torch.device) -> None:
        self.heights = load_network(HeightNetwork, run / HEIGHTS_FOLDER / MODEL_FILE, device)
        self.pose = load_network(PoseNetwork, run / pose_folder("both") / MODEL_FILE, device)

    def __call__(self, rgb: Pixels) -> tuple[Heights, Pose]:
        """Both for the image at its own size."""
        reduction = self.heights.design.reduction
        small = cleaning.shrunk_rgb(rgb, reduction)
        heights = tiling.predict_heights(self.heights, small)
        pose = tiling.predict_pose(self.pose, small, heights)
        return cleaning.enlarged_heights(heights, reduction, rgb.shape), pose.resized(reduction)


def predict(
    run: Path,
    inputs: Sequence[Path],
    folder: Path,
    *,
    rectify: bool = True,
    fill: bool = False,
    unit: Unit | None = None,
    device: str | None = None,
    bits: int | None = None,
) -> dict[Path, Pose]:
    """Add each image's AGL and VFLOW files to `folder` and its archive. An input may be a folder.

    With `fill`, the measured heights beside an image are kept, and only their holes predicted.
    """
    images = [
        image for path in inputs for image in (find_images(path) if path.is_dir() else [path])
    ]
    check_distinct(images)
    for image in images:
        rasters.image_shape(image)
        if fill:
            formats.check_shapes(formats.sibling(image, "AGL"), image)
    poses = {}
    with joined(device) as worker, adding_predictions(folder, images) as staging:
        ensemble = Ensemble(run, worker.device)
        for image in tracked(images, "predicting"):
            rgb = rasters.read_rgb(image, bits)
            heights, poses[image] = ensemble(rgb)
            if fill:
                measured = formats.sibling(image, "AGL")
                known = formats.read_heights(measured, formats.unit_of(measured, unit))
                heights = cleaning.filled(known, heights)
            heights_file, label, view = outputs_of(image, staging)
            formats.write_heights(heights_file, heights, image)
            formats.write_pose(label, poses[image])
            if rectify or (folder / view.name).exists():  # an earlier one would no longer fit
                Image.fromarray(rectified(rgb, heights, poses[image])).save(view, compress_level=1)
    return poses
