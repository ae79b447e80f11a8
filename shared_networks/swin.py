"""The 3D Swin block: self-attention inside windows, which every second block shifts."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from shared_networks import cpu_inference
from shared_networks.layers import MLP, DropPath
from shared_networks.slicing import in_slices, is_cpu_inference, outgrows_cache
from shared_networks.windows import WindowLayout, window_layout

HEAD_WIDTH = 32
PUBLISHED_FEATURE_SIZE = 96


def scaled_heads(published_heads: int, feature_size: int) -> int:
    """Heads keep their width, so a narrower network has fewer."""
    return max(1, round(published_heads * feature_size / PUBLISHED_FEATURE_SIZE))


class WindowAttention(nn.Module):
    """softmax(QKᵀ/√d + B)V within each window, where B is learned for each relative position."""

    def __init__(self, width: int, heads: int, window: int, shifted: bool, dropout: float = 0.0) -> None:
        super().__init__()
        self.heads = heads
        self.window = window
        self.shifted = shifted
        self.qkv = nn.Linear(width, 3 * heads * HEAD_WIDTH)
        self.position_bias = nn.Parameter(torch.empty(heads, (2 * window - 1) ** 3))
        self.project = nn.Linear(heads * HEAD_WIDTH, width)
        self.dropout = nn.Dropout(dropout)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.trunc_normal_(self.position_bias, std=0.02)

    def forward(self, x: Tensor) -> Tensor:
        """(B, X, Y, Z, C) -> (B, X, Y, Z, C)."""
        layout = window_layout(list(x.shape[1:4]), self.window, self.shifted, x.device)
        counts, tokens = layout.window_counts, layout.window_tokens
        batch = x.shape[0]
        if not torch.jit.is_scripting() and is_cpu_inference(x) and outgrows_cache(x):
            biases = self._biases(layout, x.dtype)
            each = [cpu_inference.attend(one, layout, biases, self.qkv, self.project) for one in x.flatten(1, 3)]
            return self.dropout((torch.stack(each) if batch > 1 else each[0]).view(x.shape))
        qkv = self.qkv(x.flatten(1, 3).index_select(1, layout.order))
        groups = qkv.split([counts[i] * tokens[i] for i in range(len(counts))], dim=1)
        biases = self._biases(layout, qkv.dtype)

        attended: list[Tensor] = []
        for i, n in enumerate(tokens):
            q, k, v = groups[i].reshape(batch * counts[i], n, 3, self.heads, -1).transpose(1, 3).unbind(2)
            values = F.scaled_dot_product_attention(q, k, v, attn_mask=biases[i])
            attended.append(values.transpose(1, 2).reshape(batch, counts[i] * n, -1))
        output = self.project(torch.cat(attended, dim=1)).index_select(1, layout.restore)
        return self.dropout(output.reshape(x.shape))

    def _biases(self, layout: WindowLayout, dtype: torch.dtype) -> list[Tensor]:
        """B for each group of windows. The fused kernels need it in four dimensions, at the start of its own memory."""
        tokens = layout.window_tokens
        table = self.position_bias.to(dtype)
        biases = table.gather(1, layout.offsets.expand(self.heads, -1)).split([n * n for n in tokens], dim=1)
        return [
            biases[i].reshape(1, self.heads, n, n).clone(memory_format=torch.contiguous_format)
            for i, n in enumerate(tokens)
        ]


class SwinBlock(nn.Module):
    """Pre-norm window attention, then a pre-norm MLP, each residual."""

    def __init__(
        self, width: int, heads: int, window: int, shifted: bool, drop_path: float = 0.0, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.attention = WindowAttention(width, heads, window, shifted, dropout)
        self.mlp_norm = nn.LayerNorm(width)
        self.mlp = MLP(width, dropout)
        self.drop_path = DropPath(drop_path)

    def forward(self, x: Tensor) -> Tensor:
        """(B, X, Y, Z, C) -> (B, X, Y, Z, C)."""
        x = x + self.drop_path(self.attention(self.attention_norm(x)))
        if not torch.jit.is_scripting() and is_cpu_inference(x) and not self.training:
            return in_slices(self._with_mlp, x.flatten(0, 3), self.mlp.expand.out_features).view(x.shape)
        return x + self.drop_path(self.mlp(self.mlp_norm(x)))

    def _with_mlp(self, tokens: Tensor) -> Tensor:
        return tokens + self.mlp(self.mlp_norm(tokens))


class SwinStage(nn.Module):
    """One Swin block for each stochastic-depth rate, plain and shifted in turn."""

    def __init__(
        self, width: int, heads: int, window: int, drop_paths: Sequence[float], dropout: float, use_checkpoint: bool
    ) -> None:
        super().__init__()
        self.use_checkpoint = use_checkpoint
        self.blocks = nn.ModuleList(
            SwinBlock(width, heads, window, i % 2 == 1, rate, dropout) for i, rate in enumerate(drop_paths)
        )

    def forward(self, x: Tensor) -> Tensor:
        """(B, X, Y, Z, C) -> (B, X, Y, Z, C)."""
        for block in self.blocks:
            if not torch.jit.is_scripting() and self.use_checkpoint and self.training:
                x = checkpoint(block, x, use_reentrant=False)
            else:
                x = block(x)
        return x
