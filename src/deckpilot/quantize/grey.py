"""What a grey camera does to a colour model."""

import numpy as np
from numpy.typing import NDArray

from deckpilot.data.images import greyed
from deckpilot.graph.ir import Network
from deckpilot.graph.onnx.session import Session
from deckpilot.graph.onnx.write import network_to_onnx
from deckpilot.graph.signature import GreyEffect
from deckpilot.quantize.post_training import swept_states

_VISIBLE_COLOUR = 1.0  # the mean distance from grey, in pixel values


def grey_effect(network: Network, images: NDArray[np.uint8]) -> GreyEffect | None:
    """None unless both the model and the images (N, C, H, W) have colour."""
    if network.signature.image_shape[0] != 3 or not network.signature.takes_pictures:
        return None
    grey = np.stack([greyed(image) for image in images])
    if np.abs(images.astype(np.int16) - grey).mean() < _VISIBLE_COLOUR:
        return None
    session = Session(network_to_onnx(network), is_quick=True)
    states = swept_states(network.signature, len(images))
    before, after = session.run(images, states), session.run(grey, states)
    same = float(np.mean(before.argmax(1) == after.argmax(1))) if before.shape[1] > 1 else None
    change, spread = np.abs(after - before).mean(), before.std(axis=0).mean()
    return GreyEffect(len(images), float(change), float(spread), same)
