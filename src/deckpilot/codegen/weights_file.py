"""`network_weights.bin`, which holds the weights that are not loaded with the program."""

import struct

import numpy as np

from deckpilot.codegen.plan import MemoryPlan

FORMAT_VERSION = 1
MARK = int.from_bytes(b"dpwt", "little")
CHECKSUM_FACTOR = 16_777_619
_HEADER = struct.Struct("<4I")  # the mark, the version, and the weights' bytes and checksum


def external_weights(plan: MemoryPlan) -> bytes:
    order = () if plan.l2.are_loaded else plan.l2.weight_offsets
    return b"".join(plan.stages[n].tiling.stage.weights for n in order)


def checksum(weights: bytes) -> int:
    """The words as the coefficients of a polynomial, as network_external.c adds them up."""
    words = np.frombuffer(weights, "<u4")[::-1]
    powers = np.full(len(words), CHECKSUM_FACTOR, np.uint32)
    powers[:1] = 1
    return int((words * powers.cumprod(dtype=np.uint32)).sum(dtype=np.uint32))


def weights_file(weights: bytes) -> bytes:
    return _HEADER.pack(MARK, FORMAT_VERSION, len(weights), checksum(weights)) + weights
