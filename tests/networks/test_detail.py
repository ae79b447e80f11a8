import pytest
import torch
from torch.nn import functional as F

from shared_networks import SwinBTS, SwinVNETR
from shared_networks.detail import DetailPath


def test_it_is_a_linear_function_of_each_voxel_with_interpolated_coefficients():
    torch.manual_seed(0)
    path, tokens, image = DetailPath(8, 4, 3), torch.randn(2, 3, 2, 4, 8), torch.randn(2, 4, 10, 8, 13)
    coarse = path.coefficients(path.norm(tokens)).permute(0, 4, 1, 2, 3)
    fine = F.interpolate(coarse, scale_factor=4, mode="trilinear")[..., :10, :8, :13].unflatten(1, (5, 3))
    torch.testing.assert_close(path(tokens, image), fine[:, 0] + (fine[:, 1:] * image[:, :, None]).sum(dim=1))


@pytest.mark.parametrize("kind", [SwinBTS, SwinVNETR])
def test_it_is_off_as_published_and_adds_to_the_head(kind):
    with torch.device("meta"):
        assert kind().detail is None
    network, image = kind(feature_size=8, head_width=4, use_detail_path=True).eval(), torch.randn(1, 4, 9, 16, 21)
    torch.nn.init.zeros_(network.detail.coefficients.weight)
    network.detail.coefficients.bias.data = torch.tensor([0.0] * 3 + [2.0] * 3 + [0.0] * 9)
    with_path, network.detail = network(image), None
    torch.testing.assert_close(with_path, network(image) + 2 * image[:, :1])
