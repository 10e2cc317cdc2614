"""Where training runs: which device, and as which of `torchrun`'s processes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from deckpilot.errors import DeckpilotError


@dataclass(frozen=True)
class Worker:
    device: torch.device
    rank: int = 0
    workers: int = 1

    @property
    def has_bfloat16(self) -> bool:
        """Whether it is faster than float32 here, and not merely emulated."""
        if self.device.type == "cuda":
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
        return self.device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())

    def mean(self, value: float) -> float:
        """Over all workers."""
        total = torch.tensor(value, device=self.device)
        if self.workers > 1:
            distributed.all_reduce(total)
        return total.item() / self.workers

    def from_first(self, value: object) -> object:
        """The first worker's value, so that the machines need no shared disk."""
        box = [value]
        if self.workers > 1:
            distributed.broadcast_object_list(box)
        return box[0]


@contextmanager
def joined(device: str | None = None) -> Iterator[Worker]:
    """This process's place in the run. Without a `device`, CUDA is used if there is one."""
    kind = device or ("cuda" if torch.cuda.is_available() else "cpu")
    if kind not in ("cpu", "cuda") or (kind == "cuda" and not torch.cuda.is_available()):
        raise DeckpilotError(f"the device {kind!r} is not available here; use cpu")
    place = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if kind == "cuda" else "cpu")
    if kind == "cuda":
        torch.cuda.set_device(place)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Worker(place)
        return
    distributed.init_process_group("nccl" if kind == "cuda" else "gloo")
    try:
        yield Worker(place, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
