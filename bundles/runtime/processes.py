"""The processes that torchrun starts. With one process every function here is trivial."""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from bundles.core.errors import Refusal
from bundles.runtime.devices import checked_device

LONGEST_WAIT = timedelta(hours=4)  # the others wait while the first process reads a whole dataset


def join_processes(device: torch.device | str) -> None:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "MASTER_ADDR" in os.environ and not dist.is_initialized():
        on_gpu = torch.device(device).type == "cuda"
        if on_gpu:
            torch.cuda.set_device(checked_device(device))  # a plain "cuda" is this process's own
        dist.init_process_group("nccl" if on_gpu else "gloo", timeout=LONGEST_WAIT)


@contextmanager
def together(device: torch.device | str) -> Iterator[None]:
    """Joins torchrun's processes in a group.

    The group is closed at exit only if the work went well. After a failure, NCCL would wait forever.
    """
    join_processes(device)
    if process_count() > 1:
        atexit.unregister(dist.destroy_process_group)
    yield
    if process_count() > 1:
        atexit.register(dist.destroy_process_group)


def rank() -> int:
    return dist.get_rank() if dist.is_available() and dist.is_initialized() else 0


def process_count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def gathered[T](items: list[T]) -> list[T]:
    """Gathers every process's items, on every process."""
    if process_count() == 1:
        return items
    parts: list[Any] = [None] * process_count()
    dist.all_gather_object(parts, items)
    return [item for part in parts for item in part]


def on_first_process[T](action: Callable[[], T]) -> T:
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
