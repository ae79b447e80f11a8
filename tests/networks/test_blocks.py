"""Each block against a slow, obvious statement of its equation, in float64."""

import itertools
import math

import pytest
import torch
from einops import rearrange
from hypothesis import example, given
from hypothesis import strategies as st
from torch.nn import functional as F

from shared_networks import NFCE, ConvBlock, ETransBlock, NonLocalBlock, SwinBlock
from shared_networks.bottlenecks import Bottleneck, GlobalAttentionBlock, ResidualConvBlock
from shared_networks.layers import MLP, DropPath
from shared_networks.patches import Downsample, Upsample
from shared_networks.swinbts import ExpandingHead
from shared_networks.swinvnetr import TransposedHead


def randomised(block):
    """Default biases and norms are 0 and 1, which would hide a missing one."""
    torch.manual_seed(0)
    for parameter in block.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return block.double().eval()


def tokens(*shape):
    return torch.randn(2, *shape, dtype=torch.float64)


def conv(x, layer):
    channels_first = F.conv3d(x.movedim(-1, 1), layer.weight, layer.bias, padding="same", groups=layer.groups)
    return channels_first.movedim(1, -1)


def with_mlp(block, x):
    return x + block.mlp.project(F.gelu(block.mlp.expand(block.mlp_norm(x))))


def attention_over_all_voxels(layer, x, window, shifted):
    size = torch.tensor(x.shape[1:4])
    position = torch.cartesian_prod(*(torch.arange(n) for n in size))
    shift = torch.where(size > window, window // 2, 0) * shifted
    cell = (position - shift).div(window, rounding_mode="floor")
    same_window = (cell[:, None] == cell[None]).all(-1)
    offset = (position[:, None] - position[None] + window - 1).clamp(0, 2 * window - 2)
    bias = layer.position_bias.unflatten(1, [2 * window - 1] * 3)[:, *offset.unbind(-1)]
    q, k, v = rearrange(layer.qkv(x), "b x y z (n h d) -> n b h (x y z) d", n=3, d=32)
    weights = (q @ k.mT / math.sqrt(32) + bias).masked_fill(~same_window, -math.inf).softmax(-1)
    return layer.project(rearrange(weights @ v, "b h n d -> b n (h d)")).reshape(x.shape)


@given(st.tuples(*[st.integers(1, 9)] * 3), st.sampled_from([2, 3, 4, 7]), st.booleans())
@example((8, 8, 8), 4, True)
@example((15, 9, 8), 7, True)
@example((15, 9, 8), 7, False)
@example((3, 5, 2), 7, True)
@example((1, 1, 1), 4, True)
def test_swin_block_is_masked_attention_over_all_voxels(size, window, shifted):
    block, x = randomised(SwinBlock(12, 2, window, shifted)), tokens(*size, 12)
    expected = with_mlp(block, x + attention_over_all_voxels(block.attention, block.attention_norm(x), window, shifted))
    with torch.no_grad():
        torch.testing.assert_close(block(x), expected)
    gradients = [torch.autograd.grad(y.sum(), block.attention.position_bias) for y in (block(x), expected)]
    torch.testing.assert_close(*gradients)


def test_inference_takes_the_fused_attention_kernel():
    block = SwinBlock(32, 2, 4, shifted=True).eval()
    with torch.no_grad(), torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.FLASH_ATTENTION):
        assert block(torch.randn(2, 9, 6, 3, 32)).isfinite().all()


def test_training_may_follow_inference_mode():
    block, x = SwinBlock(8, 1, 3, shifted=True), torch.randn(1, 11, 5, 2, 8)
    with torch.inference_mode():
        block(x)
    block(x).sum().backward()
    assert block.attention.position_bias.grad.any()


def test_nfce():
    block, x = randomised(NFCE(6)), tokens(4, 5, 1, 6)
    _, first, depthwise, second, norm = block.branch
    assert depthwise.weight.shape == (6, 1, 3, 3, 3)
    torch.testing.assert_close(block(x), x + norm(second(conv(first(x.relu()), depthwise))))


@pytest.mark.parametrize("size", [(8, 4, 5), (2, 1, 3)])
def test_etrans(size):
    block, x = randomised(ETransBlock(32)), tokens(*size, 32)
    layer = block.attention
    q, k, v = (block.attention_norm(x) @ part.T for part in layer.qkv.weight.split([24, 24, 32]))
    assert layer.f[0].weight.shape == (24, 8, 7, 7, 7)
    logits = layer.f[2](F.gelu(conv(q * k, layer.f[0])))
    weights = torch.cat([head.exp() / head.exp().sum(-1, keepdim=True) for head in logits.chunk(8, -1)], -1)
    torch.testing.assert_close(block(x), with_mlp(block, x + layer.project(weights * v)))


def test_conv_block_multiplies_its_input():
    block, x = randomised(ConvBlock(6)), tokens(4, 5, 3, 6)
    gate = x
    for depthwise, norm, prelu in block.gate:
        gate = norm(conv(gate, depthwise))
        gate = torch.where(gate > 0, gate, prelu.weight * gate)
    assert len(block.gate) == 2
    torch.testing.assert_close(block(x), gate * x)


def test_non_local_block():
    block, x = randomised(NonLocalBlock(8)), tokens(2, 3, 2, 8)
    flat = x.flatten(1, 3)
    expected = torch.empty_like(flat)
    for b, i in itertools.product(range(2), range(12)):
        f = torch.stack([(block.theta(flat[b, i]) @ block.phi(other)).exp() for other in flat[b]])
        expected[b, i] = flat[b, i] + block.project(f @ block.g(flat[b]) / f.sum())
    torch.testing.assert_close(block(x), expected.reshape(x.shape))


def test_bottleneck_and_its_variants():
    x = tokens(2, 3, 2, 64)
    block = randomised(GlobalAttentionBlock(64))
    flat = block.attention_norm(x).flatten(1, 3).transpose(0, 1)
    attended, _ = F.multi_head_attention_forward(
        *(flat, flat, flat, 64, 2, block.qkv.weight, block.qkv.bias, None, None, False, 0.0),
        *(block.project.weight, block.project.bias),
    )
    torch.testing.assert_close(block(x), with_mlp(block, x + attended.transpose(0, 1).reshape(x.shape)))

    block = randomised(ResidualConvBlock(64))
    torch.testing.assert_close(block(x), x + conv(F.gelu(block.branch[0](x)), block.branch[2]))

    block = randomised(Bottleneck("etrans", 64, 2))
    torch.testing.assert_close(block(x), block.norm(x + block.blocks[1](block.blocks[0](x))))


@pytest.mark.parametrize("factor", [2, 4])
def test_downsample_is_a_strided_convolution(factor):
    block, x = randomised(Downsample(3, 5, factor)), tokens(8, 5, 7, 3)
    kernel = rearrange(block.project.weight, "o (i j k c) -> o c i j k", i=factor, j=factor, k=factor)
    padded = F.pad(x.movedim(-1, 1), [0, factor - 1] * 3)
    expected = block.norm(F.conv3d(padded, kernel, block.project.bias, stride=factor).movedim(1, -1))
    torch.testing.assert_close(block(x), expected)


def transposed(x, linear, bias, side):
    kernel = rearrange(linear.weight, "(i j k o) c -> c o i j k", i=side, j=side, k=side)
    return F.conv_transpose3d(x.movedim(-1, 1), kernel, bias, stride=side).movedim(1, -1)


def test_upsample_is_a_transposed_convolution():
    block, x = randomised(Upsample(6, 3)), tokens(2, 3, 4, 6)
    torch.testing.assert_close(block(x, [4, 5, 7]), transposed(x, block.project, block.bias, 2)[:, :4, :5, :7])


@pytest.fixture(params=[True, False], ids=["whole", "in slices"])
def _with_and_without_gradients(request):
    with torch.set_grad_enabled(request.param):
        yield


@pytest.mark.usefixtures("_with_and_without_gradients")
def test_mlp():
    mlp, x = randomised(MLP(64)), tokens(15, 16, 20, 64)
    torch.testing.assert_close(mlp(x), mlp.project(F.gelu(mlp.expand(x))))


@pytest.mark.parametrize("voxel_width", [4, 12])
@pytest.mark.usefixtures("_with_and_without_gradients")
def test_swinbts_head_equals_its_unfolded_form(voxel_width):
    head, x = randomised(ExpandingHead(16, voxel_width, 3)), tokens(9, 8, 10, 16)
    expected = head.classify(head.voxel_norm(transposed(head.norm(x), head.expand, None, 4))).movedim(-1, 1)
    torch.testing.assert_close(head(x, [35, 32, 38]), expected[:, :, :35, :, :38], rtol=1e-6, atol=1e-6)


@pytest.mark.usefixtures("_with_and_without_gradients")
def test_swinvnetr_head_equals_its_plain_form():
    head, x = randomised(TransposedHead(16, 12, 3)), tokens(9, 8, 10, 16)
    expected = head.classify(head.activation(head.norm(transposed(x, head.expand, head.bias, 4)))).movedim(-1, 1)
    torch.testing.assert_close(head(x, [35, 32, 38]), expected[:, :, :35, :, :38])


def test_drop_path_drops_whole_samples_and_keeps_the_mean():
    torch.manual_seed(0)
    x = torch.ones(4000, 2, 1, 1, 2)
    dropped = DropPath(0.2)(x).flatten(1)
    assert set(map(tuple, dropped.tolist())) == {(0.0,) * 4, (1.25,) * 4}
    assert dropped.mean() == pytest.approx(1, abs=0.03)
    assert DropPath(0.2).eval()(x) is x
