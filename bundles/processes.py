"""Devices, and the processes that torchrun starts. With one process every function here is trivial."""

import atexit
import ctypes
import os
import platform
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from bundles.errors import Refusal

T = TypeVar("T")

FIRST_WITH_BFLOAT16 = (8, 0)  # compute capability
LONGEST_WAIT = timedelta(hours=4)  # the others wait while the first process reads a whole dataset


def default_device() -> torch.device:
    """This process's GPU, or the CPU if there is none."""
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cpu")


def mixed_precision(device: torch.device) -> torch.dtype | None:
    """bfloat16 on GPUs that have it in hardware, float16 on older ones, and none on a CPU."""
    if device.type != "cuda":
        return None
    return torch.bfloat16 if torch.cuda.get_device_capability(device) >= FIRST_WITH_BFLOAT16 else torch.float16


def autocast(device: torch.device, amp: bool = True) -> torch.autocast:
    precision = mixed_precision(device) if amp else None
    return torch.autocast(device.type, precision, enabled=precision is not None)


def keep_freed_memory() -> None:
    """glibc returns each large tensor to the kernel, and faulting it back in costs more than computing it."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**30)
        mallopt(mmap_threshold, 2**30)
        mallopt(arena_max, 1)  # so that threads reuse each other's memory


def join_processes(device: torch.device | str) -> None:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "MASTER_ADDR" in os.environ and not dist.is_initialized():
        on_gpu = torch.device(device).type == "cuda"
        if on_gpu:
            torch.cuda.set_device(device)
        dist.init_process_group("nccl" if on_gpu else "gloo", timeout=LONGEST_WAIT)
        atexit.register(dist.destroy_process_group)


def rank() -> int:
    return dist.get_rank() if dist.is_available() and dist.is_initialized() else 0


def process_count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def gathered(items: list[T]) -> list[T]:
    """Every process's items, on every process."""
    if process_count() == 1:
        return items
    parts: list[Any] = [None] * process_count()
    dist.all_gather_object(parts, items)
    return [item for part in parts for item in part]


def on_first_process(action: Callable[[], T]) -> T:
    """Runs `action` once, and gives every process its result or its refusal."""
    outcome: list[T | Refusal] = []
    if rank() == 0:
        try:
            outcome.append(action())
        except Refusal as refusal:
            outcome.append(refusal)
    (result,) = gathered(outcome)
    if isinstance(result, Refusal):
        raise result
    return result
