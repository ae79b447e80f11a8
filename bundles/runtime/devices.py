"""Choosing a device, and the precision to compute in on it."""

import os

import torch

from bundles.core.errors import Refusal

FIRST_WITH_BFLOAT16 = (8, 0)  # compute capability


def default_device() -> torch.device:
    """This process's GPU, or the CPU if there is none."""
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cpu")


def checked_device(name: str | torch.device) -> torch.device:
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise Refusal(f"the setting device is {name!r}. Write cpu, cuda or cuda:N.") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise Refusal(f"the setting device is {name!r}. PyTorch sees {torch.cuda.device_count()} GPU(s) here.")
    return default_device() if device.type == "cuda" and device.index is None else device


def mixed_precision(device: torch.device) -> torch.dtype | None:
    """bfloat16 on GPUs that have it in hardware, float16 on older ones, and none on a CPU."""
    if device.type != "cuda":
        return None
    return torch.bfloat16 if torch.cuda.get_device_capability(device) >= FIRST_WITH_BFLOAT16 else torch.float16


def autocast(device: torch.device, amp: bool = True) -> torch.autocast:
    precision = mixed_precision(device) if amp else None
    return torch.autocast(device.type, precision, enabled=precision is not None)
