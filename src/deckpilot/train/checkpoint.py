"""Frontnet checkpoints: ours, which say what they hold, and the published ones, NEMO's too."""

import io
import warnings
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from deckpilot.errors import DeckpilotError, naming
from deckpilot.files import replacing_file
from deckpilot.train.frontnet import VARIANTS, Architecture, Frontnet
from deckpilot.train.nemo_checkpoint import float_weights, is_nemo_checkpoint

FORMAT_VERSION = 1
MAX_BYTES = 256 * 2**20
_VERSION_KEY = "deckpilot_checkpoint"
_FOREIGN = "it is not a Frontnet checkpoint; export other networks to ONNX and give that file"


def save_checkpoint(model: Frontnet, path: Path) -> None:
    content = {
        _VERSION_KEY: FORMAT_VERSION,
        "architecture": asdict(model.architecture),
        "model": model.state_dict(),
    }
    save_tensors(content, path)


def save_tensors(content: Mapping[str, object], path: Path) -> None:
    buffer = io.BytesIO()  # given a file, torch hides why a write failed
    torch.save(dict(content), buffer)
    with replacing_file(path) as staging:
        staging.write_bytes(buffer.getvalue())


def load_checkpoint(path: Path) -> Frontnet:
    """The model in eval mode, on the CPU. No code in the file is ever run."""
    with naming(path):
        content = _read(path)
        weights = _weights(content)
        if is_nemo_checkpoint(weights):
            _check_values(weights)
            weights = float_weights(weights, content.get("precision"))
        model = _matching_model(_architectures(content), weights)
        _check_values(weights)
    model.load_state_dict(weights, strict=False)  # only the batch counters are missing
    return model.eval()


def _read(path: Path) -> dict[Any, Any]:
    if not path.is_file():
        raise DeckpilotError("there is no such file; give the path of a checkpoint")
    if path.stat().st_size > MAX_BYTES:
        raise DeckpilotError(f"it is larger than {MAX_BYTES >> 20} MiB; save the weights alone")
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            content = torch.load(file, map_location="cpu", weights_only=True)
    except PermissionError as error:
        raise DeckpilotError(f"{error.strerror}; make the file readable") from error
    except Exception as error:  # torch raises many types for a damaged file
        if "GLOBAL" in str(error) or "TorchScript" in str(error):
            raise DeckpilotError(
                "it holds Python objects, and loading them could run code; "
                "save model.state_dict() instead, or export the model to ONNX"
            ) from error
        raise DeckpilotError(
            "it is truncated, damaged or not a PyTorch checkpoint; copy or download it again"
        ) from error
    if not isinstance(content, dict):
        raise DeckpilotError(_FOREIGN)
    return content


def _architectures(content: dict[Any, Any]) -> list[Architecture]:
    """The one that our checkpoint records, or all that a bare set of weights might be."""
    if _VERSION_KEY not in content:
        return [Architecture(name, stateful) for name in VARIANTS for stateful in (False, True)]
    version = content[_VERSION_KEY]
    if not isinstance(version, int) or version != FORMAT_VERSION:
        raise DeckpilotError(
            f"its format version is {version if isinstance(version, int) else 'unknown'} and "
            f"this deckpilot reads version {FORMAT_VERSION}; upgrade deckpilot"
        )
    try:
        return [Architecture(**content["architecture"])]
    except (KeyError, TypeError) as error:
        raise DeckpilotError("its architecture is unknown here; upgrade deckpilot") from error


def _weights(content: dict[Any, Any]) -> dict[str, Tensor]:
    stored = content.get("model", content.get("state_dict", content))
    if not isinstance(stored, dict):
        raise DeckpilotError(_FOREIGN)
    if not all(isinstance(tensor, Tensor) for tensor in stored.values()):
        raise DeckpilotError(_FOREIGN)
    return {
        str(name).removeprefix("module."): tensor  # the prefix comes from DataParallel
        for name, tensor in stored.items()
        if not str(name).endswith("num_batches_tracked")
    }


def _matching_model(candidates: list[Architecture], weights: dict[str, Tensor]) -> Frontnet:
    def mismatches(model: Frontnet) -> list[str]:
        wanted = {name: tensor.shape for name, tensor in _weights(model.state_dict()).items()}
        given = {name: tensor.shape for name, tensor in weights.items()}
        return sorted(name for name in wanted | given if wanted.get(name) != given.get(name))

    with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random numbers
        closest = min(map(Frontnet, candidates), key=lambda model: len(mismatches(model)))
    if wrong := mismatches(closest):
        raise DeckpilotError(f"tensor {wrong[0]!r} is missing, extra or misshapen, so {_FOREIGN}")
    return closest


def _check_values(weights: dict[str, Tensor]) -> None:
    for name, tensor in weights.items():
        if not tensor.is_floating_point() or tensor.layout != torch.strided or tensor.is_meta:
            raise DeckpilotError(f"tensor {name!r} is not plain float data; save the float model")
        if not tensor.float().isfinite().all():
            raise DeckpilotError(
                f"tensor {name!r} holds NaN or infinite values; "
                "use a checkpoint from before training diverged"
            )
        if name.endswith("running_var") and (tensor.float() < 0).any():
            raise DeckpilotError(f"tensor {name!r} holds negative variances; copy the file again")
