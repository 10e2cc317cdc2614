"""Frontnet's first convolution and pooling. Unfused, they take half of a training step on a CPU."""

import ctypes
from functools import cache
from importlib.resources import files
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from deckpilot.gap8.zig import host_library

_PROCESSORS = {"AVX512": "x86_64_v4", "AVX2": "x86_64_v3"}


def pooled_conv(images: Tensor, weights: Tensor) -> Tensor:
    if images.is_cpu:
        pooled: Tensor = _Fused.apply(images, weights)  # type: ignore[no-untyped-call]
        return pooled
    return functional.max_pool2d(functional.conv2d(images, weights, stride=2, padding=2), 2)


@cache
def _library() -> ctypes.CDLL:
    source = (files(__package__) / "pooled_conv.c").read_text("utf-8")
    processor = _PROCESSORS.get(torch.backends.cpu.get_cpu_capability(), "baseline")
    return host_library("pooled_conv", {"pooled_conv.c": source}, processor)


def _call(name: str, images: Tensor, weights: Tensor, pooled: Tensor, winners: Tensor) -> None:
    pointers = (ctypes.c_void_p(tensor.data_ptr()) for tensor in (images, weights, pooled, winners))
    numbers = map(ctypes.c_long, (pooled.dtype == torch.bfloat16, *pooled.shape))
    getattr(_library(), name)(*pointers, *numbers)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, images: Tensor, weights: Tensor) -> Tensor:
        count, _, rows, columns = images.shape
        assert weights.shape[1:] == (1, 5, 5)
        assert rows % 4 == columns % 4 == len(weights) % 16 == 0
        padded = functional.pad(images[:, 0].float(), (2, 2, 2, 2)).contiguous()
        dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
        pooled = torch.empty(count, rows // 4, columns // 4, len(weights), dtype=dtype)
        winners = torch.empty_like(pooled, dtype=torch.int8)
        _call("forward", padded, weights.flatten(1).T.float().contiguous(), pooled, winners)
        context.save_for_backward(padded, winners)
        return pooled.permute(0, 3, 1, 2)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        padded, winners = context.saved_tensors
        taps = torch.zeros(25, winners.shape[-1], dtype=torch.float32)
        _call("backward", padded, taps, gradient.permute(0, 2, 3, 1).contiguous(), winners)
        return None, taps.T.reshape(-1, 1, 5, 5).contiguous()
