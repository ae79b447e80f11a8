"""AdamW, optionally with Muon (Jordan et al., 2024) for the hidden linear maps.

PyTorch's own Muon works in bfloat16, which most CPUs only emulate, and would need a second optimiser beside it.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from bundles.models.levels import Levels, levels_of

MOMENTUM = 0.95
NEWTON_SCHULZ_STEPS, NEWTON_SCHULZ_TERMS = 5, (3.4445, -4.775, 2.0315)
ADAM_UPDATE_SIZE = 0.2  # root mean square. Matching it lets one learning rate serve both
OUTPUT_LAYERS = ("head.", "detail.")


def build_optimiser(
    network: nn.Module, learning_rate: float, weight_decay: float, use_muon: bool, muon_limit: int, deep_rate: float = 1
) -> torch.optim.AdamW:
    """Muon takes the hidden linear maps whose shorter side is at most `muon_limit`. Wider ones would slow a CPU down.

    With a `deep_rate` under 1, the deepest level is left to AdamW, at that share of the learning rate.
    """
    levels = levels_of(network) if deep_rate < 1 else Levels()
    groups: list[dict[str, Any]] = [{"params": []}, {"params": [], "lr": deep_rate * learning_rate}]
    for name, parameter in network.named_parameters():
        groups[levels.is_deepest(name)]["params"].append(parameter)
    groups = [group for group in groups if group["params"]]
    options: dict[str, Any] = {"lr": learning_rate, "weight_decay": weight_decay, "fused": True}
    if not use_muon:
        return torch.optim.AdamW(groups, **options)
    matrices = [
        layer.weight
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Linear)
        and min(layer.weight.shape) <= muon_limit
        and not (name.startswith(OUTPUT_LAYERS) or levels.is_deepest(name))
    ]
    return MuonAdamW(groups, matrices, **options)


class MuonAdamW(torch.optim.AdamW):
    """Moves each of `matrices` along its orthogonalised Nesterov momentum, and the other parameters by AdamW."""

    def __init__(self, parameters: Iterable[Any], matrices: Iterable[Tensor], **options: Any) -> None:
        super().__init__(parameters, **options)
        self.matrices = list(matrices)
        self._step_supports_amp_scaling = False  # so that a float16 scaler unscales, and skips overflows, for both

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]  # which holds the matrices
        with torch.no_grad():
            for matrix in self.matrices:
                if (gradient := matrix.grad) is None:
                    continue
                state = self.state[matrix]
                if not state:
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))  # Adam's loader reads step
                direction = orthogonalised(gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM))
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(direction, alpha=group["lr"] * ADAM_UPDATE_SIZE * max(matrix.shape) ** 0.5)
                matrix.grad = None  # AdamW then passes it by
        super().step()


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with every singular value brought near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ_TERMS
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
