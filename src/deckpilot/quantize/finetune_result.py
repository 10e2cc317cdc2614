"""What fine-tuning found. It stands apart so that naming it does not import torch."""

from dataclasses import dataclass
from typing import Literal

from deckpilot.quantize.post_training import OutputError


@dataclass(frozen=True)
class Comparison:
    """Errors against the float model, on images that training never saw."""

    kept: Literal["plain", "finetuned"]
    plain: tuple[OutputError, ...]
    finetuned: tuple[OutputError, ...] | None  # None if it could overflow 32 bits
