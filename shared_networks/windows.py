"""Which tokens share a window.

The usual Swin pads the grid, rolls it and masks the seams. Here a window that meets the border is
simply smaller, and windows of one shape are batched. The result is the same, with no padding, no
mask, and no work spent on either.
"""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor


class WindowLayout(NamedTuple):
    order: Tensor  # token indices, window after window, in groups of one shape
    restore: Tensor  # the inverse of `order`
    offsets: Tensor  # per group, the position-bias entry of each pair of tokens in a window
    window_counts: list[int]  # per group
    window_tokens: list[int]  # per group


def window_layout(size: list[int], window: int, shifted: bool, device: torch.device) -> WindowLayout:
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips the branch only in this form)
        if not (torch.jit.is_tracing() or torch.compiler.is_compiling()):
            return _cached_layout(tuple(size), window, shifted, device)
    return _layout(size, window, shifted, device)


@lru_cache(maxsize=32)
def _cached_layout(size: tuple[int, ...], window: int, shifted: bool, device: torch.device) -> WindowLayout:
    with torch.inference_mode(False):  # a later training pass may reuse it
        return _layout(list(size), window, shifted, device)


def _layout(size: list[int], window: int, shifted: bool, device: torch.device) -> WindowLayout:
    xs, ys, zs = [_spans(int(length), window, shifted, device) for length in size]
    order: list[Tensor] = []
    offsets: list[Tensor] = []
    counts: list[int] = []
    tokens: list[int] = []
    for x in xs:
        for y in ys:
            for z in zs:
                order.append(_combine(x, y, z, size[1], size[2]))
                steps = [_steps(span.shape[1], window, device) for span in [x, y, z]]
                offsets.append(_combine(steps[0], steps[1], steps[2], 2 * window - 1, 2 * window - 1))
                counts.append(x.shape[0] * y.shape[0] * z.shape[0])
                tokens.append(x.shape[1] * y.shape[1] * z.shape[1])
    forward = torch.cat(order)
    return WindowLayout(forward, forward.argsort(), torch.cat(offsets), counts, tokens)


def _spans(length: int, window: int, shifted: bool, device: torch.device) -> list[Tensor]:
    """The windows along one axis: for each window length, (windows, length) coordinates."""
    # As in Swin, an axis that fits in one window is not shifted.
    first_length = max(1, window // 2) if shifted and length > window else window
    edges = [0] + list(range(first_length, length, window)) + [length]
    starts: dict[int, list[int]] = {}
    for i in range(len(edges) - 1):
        n = edges[i + 1] - edges[i]
        starts[n] = starts[n] + [edges[i]] if n in starts else [edges[i]]
    return [torch.tensor(at, device=device)[:, None] + torch.arange(n, device=device) for n, at in starts.items()]


def _steps(length: int, window: int, device: torch.device) -> Tensor:
    """(length, length) distances from key to query along one axis, moved to start at 0."""
    position = torch.arange(length, device=device)
    return position[:, None] - position[None, :] + window - 1


def _combine(x: Tensor, y: Tensor, z: Tensor, size_y: int, size_z: int) -> Tensor:
    """Flat indices from three per-axis matrices, ordered by their rows and then by their columns."""
    plane = x[:, None, None, :, None, None] * size_y + y[None, :, None, None, :, None]
    return (plane * size_z + z[None, None, :, None, None, :]).flatten()
