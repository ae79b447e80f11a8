"""Keeps wide per-token computations inside a CPU's cache."""

from collections.abc import Callable

import torch
from torch import Tensor

VALUES_PER_SLICE = 2**20


def is_cpu_inference(x: Tensor) -> bool:
    """A backward pass keeps its temporaries anyway, and an export would repeat its graph for every slice."""
    return x.is_cpu and not (torch.is_grad_enabled() or torch.jit.is_tracing() or torch.compiler.is_compiling())


def in_slices(function: Callable[[Tensor], Tensor], tokens: Tensor, values_per_token: int) -> Tensor:
    """`function(tokens)` from (N, C) to (N, K), whose temporaries hold `values_per_token`."""
    step = max(1, VALUES_PER_SLICE // values_per_token)
    if not is_cpu_inference(tokens) or len(tokens) <= step:
        return function(tokens)
    # One buffer for the results: kept separately, they would fragment the heap between the temporaries.
    first = function(tokens[:step])
    shape = (len(tokens), first.shape[1])
    # It keeps the memory order of the function's result, so that no slice is transposed on its way in.
    output = first.new_empty(shape) if first.is_contiguous() else first.new_empty(shape[::-1]).T
    output[:step] = first
    for start in range(step, len(tokens), step):
        output[start : start + step] = function(tokens[start : start + step])
    return output
