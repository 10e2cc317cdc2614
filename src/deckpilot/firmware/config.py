"""The generated header that fits the application to a model."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from deckpilot import geometry
from deckpilot.choices import Camera, View
from deckpilot.data import bayer
from deckpilot.data.model_input import network_input, through_camera
from deckpilot.errors import DeckpilotError
from deckpilot.firmware import results, wifi
from deckpilot.firmware.messages import Trait
from deckpilot.firmware.names import packed_name, packed_names
from deckpilot.firmware.picture import Buffering, Defines, PicturePlan
from deckpilot.gap8.chip import L1_FREE_BYTES
from deckpilot.gap8.cpx import MAX_PAYLOAD, Function, Target
from deckpilot.graph.ir import Network
from deckpilot.graph.signature import ATTITUDE, CROP_ROW, PITCH, POSE, PRESENCE, Signature
from deckpilot.graph.states import states_for
from deckpilot.graph.tensor import Floats, Values

# By the frame's size: the clocks of a line, and the highest frame rate by default and on request.
# The defaults leave 16 ms of exposure, which indoor light needs. All leave a pause between frames.
_TIMINGS = {(162, 162): (216, 60, 90), (244, 324): (378, 50, 50), (324, 324): (378, 40, 40)}
UART_SPEAKS_UNASKED = False  # its wire is the Lighthouse deck's too
_PATIENCE_US, _FEWEST_MACS_A_US = 2_000_000, 50  # after which a run counts as hung
_TEST_PITCH, _TEST_ROLL = 0.125, -0.0625


class UnsuitableModelError(DeckpilotError):
    """The model builds as a library, but the deck's application cannot run it."""


def traits_of(signature: Signature) -> Trait:
    is_pose = signature.outputs in (POSE, (*POSE, PRESENCE))
    traits = Trait.POSE * is_pose + Trait.PRESENCE * (is_pose and PRESENCE in signature.outputs)
    return Trait(traits + Trait.TAKES_PITCH * (PITCH in signature.states))


def can_follow(signature: Signature) -> bool:
    """Whether it is a pose model for the deck's camera."""
    return (
        Trait.POSE in traits_of(signature)
        and signature.image_shape in [(1, *size) for size in geometry.POSE_INPUT_SIZES]
        and set(signature.states) <= set(ATTITUDE)
        and signature.view is View.MIDDLE
    )


def sees_grey(signature: Signature, camera: Camera | None) -> bool:
    """Whether a colour model gets the grey pixel in each channel."""
    return camera is Camera.GREY and signature.image_shape[0] == 3


def check_runnable(signature: Signature, camera: Camera | None = None) -> None:
    if reasons := unsuitabilities(signature, camera):
        raise UnsuitableModelError(reasons[0])


def unsuitabilities(signature: Signature, camera: Camera | None) -> list[str]:
    """Why the deck's application could not run the model."""
    reasons, frame = [], geometry.capture_size(signature.image_shape[1:], signature.view)
    if not frame or signature.image_shape[0] not in (1, 3):
        reasons.append("the deck's camera gives grey or colour images of at most 324x324")
    elif not signature.takes_pictures:
        reasons.append(
            "its input is no picture; if it is one, state its scaling with --input-scale"
        )
    elif PicturePlan(signature, camera or Camera.GREY).l1_bytes > L1_FREE_BYTES:
        reasons.append("its image has too few rows to resize to; give --view middle")
    if not set(signature.states) <= set(ATTITUDE):
        reasons.append("the deck knows no states but pitch, roll and crop_row")
    if signature.image_shape[0] == 3 and camera is None:
        reasons.append(
            "the model takes colour, so state the deck's camera: --camera colour, or "
            "--camera grey, which gives it the grey pixel in each channel and shows what that "
            "does to its outputs"
        )
    return reasons


def self_test_frame(size: tuple[int, int]) -> NDArray[np.uint8]:
    """What `draw_test_pattern` in app/inference.c draws."""
    rows, columns = np.indices(size)
    return np.asarray((rows // 8 * 37 + columns // 8 * 101 + rows * columns // 16) % 256, np.uint8)


def model_defines(network: Network, plan: PicturePlan) -> Defines:
    """What does not depend on the memory's plan. It runs the network, for the self-test."""
    signature, frame, crop = network.signature, plan.frame, plan.crop
    travel = geometry.CENTRE_CROP_ROW * plan.is_steerable
    test_row = geometry.CENTRE_CROP_ROW - travel // 3
    pattern = self_test_frame(frame)[None].repeat(signature.image_shape[0], axis=0)
    picture = through_camera(pattern, signature.image_shape, signature.view, plan.camera)
    image = network_input(picture, signature.image_shape[1:], signature.view, test_row)
    states = states_for(signature, _TEST_PITCH, _TEST_ROLL, test_row)
    line_clocks, default_rate, max_rate = _TIMINGS[frame]
    # The paper's models take the crop as more pitch.
    per_row = 0 if CROP_ROW in signature.states else geometry.PAPER_RADIANS_PER_ROW
    traits = told_traits(signature, results.has_long_result(network))
    defines: Defines = {
        "MODEL_TRAITS": int(traits | _camera_traits(plan)),
        "INFERENCE_PATIENCE_US": min(_PATIENCE_US + network.macs // _FEWEST_MACS_A_US, 2**30),
        "MODEL_STATES(pitch, roll, crop_row)": _list([*(s.name for s in signature.states), "0"]),
        "PITCH_PER_CROP_ROW": _float(per_row),
        "FRAME_ROWS": frame[0],
        "FRAME_COLUMNS": frame[1],
        "FRAME_SCALE": plan.scale,
        "SENSOR_IS_COLOUR": int(plan.is_colour),
        "SENSOR_IS_BINNED": int(frame in geometry.BINNED_SIZES),
        "SENSOR_IS_WINDOWED": int(frame[0] < frame[1]),
        "SENSOR_LINE_CLOCKS": f"{line_clocks}u",
        "DEFAULT_FRAME_RATE": default_rate,
        "MAX_FRAME_RATE": max_rate,
        "SAMPLE_LINE_CLOCKS": _TIMINGS[min(geometry.SENSOR_SIZES)][0],
        "SAMPLE_ROWS": bayer.SAMPLE_ROWS,
        "SAMPLE_TILE_ROWS": bayer.SAMPLE_TILES[0],
        "SAMPLE_TILE_COLUMNS": bayer.SAMPLE_TILES[1],
        "SAMPLE_TILE_SIDE": bayer.TILE_SIDE,
        "CROP_ROWS": crop[0],
        "CROP_COLUMNS": crop[1],
        "CENTRE_CROP_TOP": (plan.picture[0] - crop[0]) // 2,
        "CROP_LEFT": (plan.picture[1] - crop[1]) // 2,
        "CENTRE_CROP_ROW": geometry.CENTRE_CROP_ROW,
        "FIRST_CROP_ROW": geometry.CENTRE_CROP_ROW - travel,
        "LAST_CROP_ROW": geometry.CENTRE_CROP_ROW + travel,
        "FOCAL_PIXELS": _float(geometry.FOCAL_PIXELS),
        "SELF_TEST_PITCH": _float(_TEST_PITCH),
        "SELF_TEST_ROLL": _float(_TEST_ROLL),
        "SELF_TEST_CROP_ROW": test_row,
        "SETTINGS_MARKER": _list(f"'{letter}'" for letter in wifi.MARKER.decode()),
        "WIFI_SSID_BYTES": wifi.MAX_SSID_BYTES + 1,
        "WIFI_KEY_BYTES": wifi.MAX_KEY_BYTES + 1,
        "WIFI_OFF": wifi.OFF,
        "WIFI_ACCESS_POINT": wifi.ACCESS_POINT,
        "UART_SPEAKS_UNASKED": int(UART_SPEAKS_UNASKED),
        "CPX_MAX_PAYLOAD": MAX_PAYLOAD,
    }
    defines |= _outputs(network, image, states) | plan.defines
    defines |= {f"CPX_TARGET_{target.name}": target.value for target in Target}
    defines |= {f"CPX_FUNCTION_{function.name}": function.value for function in Function}
    return defines


def config_header(model: Defines, build_id: int, buffering: Buffering) -> str:
    defines = {
        "BUILD_ID": f"{build_id:#018x}ull",
        "FRAME_BUFFERS": buffering.frames,
        "PICTURE_IS_COPIED": int(buffering.is_copied),
        "STREAMS_FREELY": int(buffering.streams_freely),
    } | model
    return (
        "/* What the application knows of its model and its links. Generated by deckpilot. */\n"
        '#ifndef DECK_CONFIG_H\n#define DECK_CONFIG_H\n\n#include "network.h"\n\n'
        + "".join(f"#define {name} {value}\n" for name, value in defines.items())
        + "\n#endif\n"
    )


def told_traits(signature: Signature, has_long_result: bool) -> Trait:
    traits = traits_of(signature)
    if has_long_result:
        return traits & Trait.TAKES_PITCH | Trait.LONG_RESULT
    # A pose from another view of the frame would be off, so it must not be flown.
    return traits if can_follow(signature) else traits & ~Trait.POSE


def _camera_traits(plan: PicturePlan) -> Trait:
    return Trait(Trait.COLOUR_CAMERA * plan.is_colour + Trait.HALVES_FRAMES * (plan.scale == 2))


def _outputs(network: Network, image: Values, states: Floats) -> Defines:
    """How they are sent and named, and what the self-test expects of them."""
    is_long = results.has_long_result(network)
    defines: Defines = {
        "RESULT_IS_LONG": int(is_long),
        "PREDICTION_OUTPUTS": 0 if is_long else "NETWORK_OUTPUTS",
    }
    if is_long:
        defines["RESULT_MODEL_ID"] = f"{results.model_id(network):#018x}ull"
        defines["RESULT_BYTES"] = f"{results.result_bytes(network)}u"
    if network.is_dense:
        names = [packed_name(network.layers[tensor - 1].name) for tensor in network.results]
        defines["SELF_TEST_CRC"] = f"{results.maps_crc(network, image):#010x}u"
    else:
        names = [packed_name("output")] if is_long else packed_names(network.signature)
        outputs = network.run(image[None], states[None])[0]
        if is_long:
            defines["SELF_TEST_WEIGHTS"] = results.SELF_TEST_WEIGHTS
            defines["SELF_TEST_SUMS"] = _list(map(_float, results.float_sums(outputs)))
        else:
            defines["SELF_TEST_OUTPUTS"] = _list(map(_float, outputs))
    return defines | {"NAME_COUNT": len(names), "OUTPUT_NAMES": " ".join(map(_c_string, names))}


def _c_string(text: bytes) -> str:
    """Names come from users' files, so only letters and digits stand as they are."""
    return '"' + re.sub(rb"\W", lambda sign: b"\\%03o" % ord(sign[0]), text).decode() + '"'


def _float(value: float) -> str:
    return f"({value:.8e}f)"


def _list(items: Iterable[str]) -> str:
    return "{" + ", ".join(items) + "}"
