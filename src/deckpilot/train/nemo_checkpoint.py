"""NEMO's `.Q.pt` checkpoints, as the float weights that come nearest to its fake quantisation.

Weights move to NEMO's grid. Its activations round down, by half a step on average, which goes into
the BatchNorm before each. Their rounding noise and their ceiling have no place in a float Frontnet.
"""

from typing import Any

from torch import Tensor

from deckpilot.errors import DeckpilotError

_NEMO_ONLY = ("W_alpha", "W_beta", "x_alpha")
_MAX_BITS = 32


def is_nemo_checkpoint(stored: dict[str, Tensor]) -> bool:
    return any(name.endswith(".W_alpha") for name in stored)


def float_weights(stored: dict[str, Tensor], precision: Any) -> dict[str, Tensor]:
    """`precision` is the checkpoint's record of each module's bits."""
    weights = {
        name: tensor
        for name, tensor in stored.items()
        if "relu" not in name and not name.endswith(_NEMO_ONLY)
    }
    try:
        for name, tensor in stored.items():
            module, _, parameter = name.rpartition(".")
            if parameter == "W_alpha":
                below, above = tensor.item(), stored[f"{module}.W_beta"].item()
                step = (below + above) / _steps(precision[module]["W_bits"])
                levels = (weights[f"{module}.weight"] / step).round()
                weights[f"{module}.weight"] = step * levels.clamp(-below // step, above // step + 1)
            elif parameter == "alpha":
                bias = "bn.bias" if module == "relu1" else f"{module.replace('relu', 'bn')}.bias"
                step = tensor.item() / _steps(precision[module]["x_bits"])
                weights[bias] = weights[bias] - step / 2
    except (LookupError, TypeError, ValueError, ArithmeticError, RuntimeError) as error:
        raise DeckpilotError(
            "it is not a Frontnet checkpoint as NEMO saves one, with each layer's precision; "
            "give NEMO's integer ONNX file instead"
        ) from error
    return weights


def _steps(bits: Any) -> float:
    if not 1 <= bits <= _MAX_BITS:
        raise ValueError(bits)
    return float(2**bits - 1)
