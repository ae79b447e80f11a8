"""Keeps wide per-token computations inside a CPU's cache."""

from collections.abc import Callable

import torch
from torch import Tensor

VALUES_PER_SLICE = 2**20


def in_slices(function: Callable[..., Tensor], tokens: Tensor, values_per_token: int, *arguments: Tensor) -> Tensor:
    """`function(tokens, *arguments)` from (N, C) to (N, K), whose temporaries hold `values_per_token`.

    Only plain inference on a CPU is sliced: a backward pass keeps the temporaries anyway, and an export
    would repeat the graph for every slice.
    """
    step = max(1, VALUES_PER_SLICE // values_per_token)
    exporting = torch.jit.is_tracing() or torch.compiler.is_compiling()
    if exporting or torch.is_grad_enabled() or not tokens.is_cpu or len(tokens) <= step:
        return function(tokens, *arguments)
    # One buffer for the results: kept separately, they would fragment the heap between the temporaries.
    first = function(tokens[:step], *arguments)
    output = first.new_empty(len(tokens), first.shape[1])
    output[:step] = first
    for start in range(step, len(tokens), step):
        output[start : start + step] = function(tokens[start : start + step], *arguments)
    return output
