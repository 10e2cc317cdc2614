"""What a model is given for a user's picture or tensors."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.choices import Camera
from deckpilot.data import tensors
from deckpilot.data.images import read_pixels, tensor_pixels
from deckpilot.data.model_input import network_input, through_camera
from deckpilot.errors import DeckpilotError, naming
from deckpilot.geometry import CENTRE_CROP_ROW
from deckpilot.graph.signature import OwnInput, Signature
from deckpilot.graph.tensor import ACTIVATION_MAX

Source = Path | NDArray[Any] | Mapping[str, NDArray[Any]]


class Feed(NamedTuple):
    image: NDArray[Any]  # (C, H, W): bytes, or a float model's own values
    states: dict[str, float]  # those that came with it, by name


def feed_of(
    source: Source,
    signature: Signature,
    crop_row: int = CENTRE_CROP_ROW,
    camera: Camera | None = None,
) -> Feed:
    """For a picture the camera comes first, as on the deck."""
    own, (channels, rows, columns) = signature.own_input, signature.image_shape
    place, picture = source if isinstance(source, Path) else "the image", None
    if isinstance(source, Path) and source.suffix.lower() in tensors.SUFFIXES:
        source = tensors.read_tensors(source)
    elif isinstance(source, Path):
        picture = read_pixels(source, 3 if camera is Camera.COLOUR and channels == 1 else channels)
    with naming(place):
        states: dict[str, float] = {}
        if not isinstance(source, Path):
            given = dict(source) if isinstance(source, Mapping) else {"": source}
            states = _take_states(given, signature)
            if len(given) != 1:
                name = own.name if own else "image"
                raise DeckpilotError(
                    f"it holds {sorted(given)}; give {name!r} and the model's states"
                )
            [main] = given.values()
            if own and _is_own(main, own, signature):
                return Feed(_from_own(main, own, signature), states)
        if own and not own.takes_pictures:
            raise DeckpilotError(
                f"the model takes a {own.dtype} tensor of shape {own.shape}; give one as .npy, "
                "or give --input-scale if it is for pictures"
            )
        picture = tensor_pixels(main, channels) if picture is None else picture
        picture = through_camera(picture, signature.image_shape, signature.view, camera)
        image = network_input(picture, (rows, columns), signature.view, crop_row)
        return Feed(np.ascontiguousarray(image), states)


def _is_own(values: NDArray[Any], own: OwnInput, signature: Signature) -> bool:
    """Bytes that a camera could have given are a picture."""
    has_type = values.dtype.kind == np.dtype(own.dtype).kind
    if values.dtype.kind in "iu" and own.dtype != "float32" and not own.takes_pictures:
        has_type = True
    is_picture = values.dtype == np.uint8 and own.takes_pictures and signature.could_be_picture
    return has_type and not is_picture and values.shape in (own.shape, own.shape[1:])


def _from_own(values: NDArray[Any], own: OwnInput, signature: Signature) -> NDArray[Any]:
    if not np.isfinite(values).all():
        raise DeckpilotError("it holds NaN or infinite values; save finite ones")
    channels, rows, columns = signature.image_shape
    image = np.array(values, np.float32).reshape(channels, rows, columns)
    if own.channels_last:
        image = image.reshape(rows, columns, channels).transpose(2, 0, 1)
    return to_bytes(image, own) if own.gain else np.ascontiguousarray(image)


def to_bytes(images: NDArray[Any], own: OwnInput) -> NDArray[np.uint8]:
    gain, offset = (np.array(part)[:, None, None] for part in (own.gain, own.offset))
    return np.ascontiguousarray(np.rint(images * gain + offset).clip(0, ACTIVATION_MAX), np.uint8)


def _take_states(given: dict[str, NDArray[Any]], signature: Signature) -> dict[str, float]:
    """Removes them from `given`. An input of several values is as many states, with numbers."""
    names = {state.name for state in signature.states}
    stored = signature.own_input.integer_states if signature.own_input else ()
    marks = {name: (scale, zero) for name, scale, zero in stored}
    states: dict[str, float] = {}
    for key in [key for key in given if key in names or f"{key}_0" in names]:
        values = given.pop(key)
        own = [key] if key in names else [f"{key}_{n}" for n in range(min(values.size, len(names)))]
        fits = (
            len(own) == values.size and names.issuperset(own) and f"{key}_{len(own)}" not in names
        )
        if not fits or values.dtype.kind not in "iuf" or not math.isfinite(values.sum()):
            raise DeckpilotError(
                f"its {key!r} is not finite, or not of the size that the model takes"
            )
        if values.dtype.kind in "iu" and key in marks:
            values = (values.astype(float) - marks[key][1]) * marks[key][0]
        states |= dict(zip(own, values.ravel().tolist(), strict=True))
    return states
