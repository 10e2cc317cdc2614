"""Heights, scale and angle for new images, as the challenge wants them handed in."""

import tarfile
from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image

from deckpilot.files import filling_folder
from deckpilot.geopose import cleaning, formats, tiling
from deckpilot.geopose.catalogue import check_distinct, find_images
from deckpilot.geopose.checkpoint import load_network
from deckpilot.geopose.networks import HeightNetwork, Inputs, PoseNetwork
from deckpilot.geopose.pose import Heights, Pixels, Pose
from deckpilot.geopose.rectify import rectified
from deckpilot.geopose.units import Unit
from deckpilot.report.progress import tracked
from deckpilot.train.machines import joined
from deckpilot.train.runs import MODEL_FILE

HEIGHTS_FOLDER = "heights"
SUBMISSION_FILE = "submission.tar.gz"
_MARKER_FILE = "predictions.json"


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
) -> dict[Path, Pose]:
    """Write each image's AGL and VFLOW files, and an archive of them. An input may be a folder.

    With `fill`, the measured heights beside an image are kept, and only their holes predicted.
    """
    images = [
        image for path in inputs for image in (find_images(path) if path.is_dir() else [path])
    ]
    check_distinct(images)
    for image in images:
        formats.image_shape(image)
        if fill:
            formats.check_shapes(formats.sibling(image, "AGL"), image)
    poses = {}
    with (
        joined(device) as worker,
        filling_folder(folder, _MARKER_FILE) as staging,
        tarfile.open(staging / SUBMISSION_FILE, "w:gz", compresslevel=1) as archive,
    ):
        ensemble = Ensemble(run, worker.device)
        for image in tracked(images, "predicting"):
            rgb, target = formats.read_rgb(image), staging / image.name
            heights, poses[image] = ensemble(rgb)
            if fill:
                measured = formats.sibling(image, "AGL")
                known = formats.read_heights(measured, formats.unit_of(measured, unit))
                heights = cleaning.filled(known, heights)
            formats.write_heights(formats.sibling(target, "AGL"), heights)
            formats.write_pose(formats.sibling(target, "VFLOW"), poses[image])
            for path in (formats.sibling(target, kind) for kind in ("AGL", "VFLOW")):
                archive.add(path, path.name)
            if rectify:
                view = Image.fromarray(rectified(rgb, heights, poses[image]))
                view.save(formats.sibling(target, "RECT").with_suffix(".png"), compress_level=1)
        (staging / _MARKER_FILE).write_text('{"format": 1}\n', "utf-8")
    return poses
