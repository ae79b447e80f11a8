"""SwinVNETR with the heads of its three self-supervised tasks (section 5)."""

from torch import Tensor, nn
from torch.nn import functional as F

from shared_networks.swinvnetr import SwinVNETR, TransposedHead

ROTATIONS = 4
EMBEDDING_WIDTH = 128


class PretextSwinVNETR(nn.Module):
    """Takes over `network`, whose segmentation head has no use here and is removed."""

    def __init__(self, network: SwinVNETR, feature_size: int, in_channels: int = 4) -> None:
        super().__init__()
        self.network = network
        deepest = 8 * feature_size
        self.inpainting = TransposedHead(feature_size, network.head.classify.in_features, in_channels)
        del network.head
        network.detail = None
        self.norm = nn.LayerNorm(deepest)
        # Without the batch's mean taken out, all embeddings start alike and barely move apart.
        self.contrastive = nn.Sequential(
            nn.BatchNorm1d(deepest, track_running_stats=False), nn.Linear(deepest, EMBEDDING_WIDTH, bias=False)
        )
        self.rotation = nn.Linear(4 * deepest, ROTATIONS)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(B, C, X, Y, Z) -> the inpainted image, (B, 128) embeddings and (B, 4) rotation logits."""
        deepest, skips = self.network.encode(image)
        # Rotation is a mean of votes by the axial plane's quadrants, as one pooled vector would hide what is where.
        quadrants = F.adaptive_avg_pool3d(self.norm(deepest).permute(0, 4, 1, 2, 3), (2, 2, 1))
        inpainted = self.inpainting(self.network.decode(deepest, skips), list(image.shape[2:]))
        return inpainted, self.contrastive(quadrants.mean(dim=(2, 3, 4))), self.rotation(quadrants.flatten(1) / 4)
