"""3D Grad-CAM (SwinVNETR, equations 16 and 17) of a sliding-window prediction.

Weights taken window by window would differ between neighbours and leave seams. So the score is that of the
blended prediction, and one set of weights serves the whole scan.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from bundles.inference.explanation.layers import to_voxels, watching

Slide = Callable[[Tensor, Callable[[Tensor], Tensor]], Tensor]


def gradcam(
    network: nn.Module,
    slide: Slide,
    image: Tensor,
    brain: Tensor,
    regions: Tensor,
    layers: Sequence[str],
    centre_heat: bool = False,
) -> list[Tensor]:
    """(1, C, X, Y, Z) image, (X, Y, Z) brain and (R, X, Y, Z) predicted masks -> each layer's (R, X, Y, Z) heat.

    Equation 17 takes zero for "no activation", as after a ReLU. A transformer's features have no such zero, and
    healthy tissue would glow. `centre_heat` measures the weighted sum from its median in the brain instead.
    """
    weights = _channel_weights(network, slide, image, regions, layers)
    heat = []
    with torch.no_grad():
        for layer in layers:
            total = slide(image, partial(_weighted_sum, network, layer, weights[layer]))[0].to(image.device)
            if centre_heat:
                total -= total[:, brain].median(dim=1).values.view(-1, 1, 1, 1)
            heat.append(total.abs() * brain)
    return heat


def _channel_weights(
    network: nn.Module, slide: Slide, image: Tensor, regions: Tensor, layers: Sequence[str]
) -> dict[str, Tensor]:
    """Each channel's mean gradient, as (channels, R) for each layer (equation 16).

    A zero is added to each channel, and its gradient is the sum of the gradients at all positions.
    """
    zeros: dict[str, Tensor] = {}
    positions = dict.fromkeys(layers, 0)

    def add_zero(layer: str, features: Tensor) -> Tensor:
        positions[layer] += features[..., 0].numel()
        return features + zeros.setdefault(layer, features.new_zeros(features.shape[-1]).requires_grad_())

    with torch.enable_grad(), watching(network, {layer: partial(add_zero, layer) for layer in layers}):
        # Recomputing each window in the backward pass keeps only one in memory.
        logits = slide(image, partial(checkpoint, network, use_reentrant=False))[0]
        counted, probes = dict(positions), [zeros[layer] for layer in layers]
        by_region = [
            torch.autograd.grad(scores[mask].sum(), probes, retain_graph=True)
            if mask.any()
            else [torch.zeros_like(probe) for probe in probes]
            for scores, mask in zip(logits, regions.to(logits.device), strict=True)
        ]
    by_layer = zip(layers, zip(*by_region, strict=True), strict=True)
    return {layer: torch.stack(gradients, dim=1) / counted[layer] for layer, gradients in by_layer}


def _weighted_sum(network: nn.Module, layer: str, weights: Tensor, windows: Tensor) -> Tensor:
    """The weighted sum of features, before equation 17's absolute value: (B, C, X, Y, Z) -> (B, R, X, Y, Z)."""
    features: list[Tensor] = []
    with watching(network, {layer: features.append}):
        network(windows)
    return to_voxels(features[0] @ weights, windows.shape[2:])
