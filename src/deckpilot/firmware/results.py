"""Long results, which no one message holds: what the flash image knows of them."""

import hashlib
import zlib

import numpy as np

from deckpilot.firmware.messages import (
    Prediction,
)
from deckpilot.firmware.wire import encode
from deckpilot.gap8.cpx import MAX_PAYLOAD
from deckpilot.graph.ir import Network
from deckpilot.graph.onnx.write import network_to_onnx
from deckpilot.graph.tensor import Floats, Values

MAX_SHORT_OUTPUTS = (MAX_PAYLOAD - len(encode(Prediction(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, b"")))) // 4
# Many floats are checked by so many sums, with so many weights in turn. The two share no factor.
SELF_TEST_SUMS, SELF_TEST_WEIGHTS = 32, 7


def has_long_result(network: Network) -> bool:
    return network.is_dense or len(network.signature.outputs) > MAX_SHORT_OUTPUTS


def result_bytes(network: Network) -> int:
    return network.result_values if network.is_dense else 4 * len(network.signature.outputs)


def model_id(network: Network) -> int:
    """Unlike a build's id, it follows from the model's file alone."""
    graph = network_to_onnx(network).graph.SerializeToString(deterministic=True)
    return int.from_bytes(hashlib.sha256(graph).digest()[:8])


def maps_crc(network: Network, image: Values) -> int:
    """Of the bytes that the deck sends for that image."""
    outputs = network.layer_outputs(image[None])
    maps = [outputs[tensor - 1][0].transpose(1, 2, 0) for tensor in network.results]
    return zlib.crc32(np.concatenate(maps, axis=None).astype(np.uint8).tobytes())


def float_sums(outputs: Floats) -> Floats:
    """What `result_passes_self_test` in app/results.c adds up, in its order."""
    places, sums = np.arange(len(outputs)), np.zeros(SELF_TEST_SUMS, np.float32)
    weights = (1 + places % SELF_TEST_WEIGHTS).astype(np.float32)
    np.add.at(sums, places % SELF_TEST_SUMS, weights * np.abs(outputs))
    return sums
