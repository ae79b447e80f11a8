import onnxruntime
import pytest
import torch

from shared_networks import SwinBTS, SwinVNETR

pytestmark = pytest.mark.parametrize("kind", [SwinBTS, SwinVNETR])


def test_torchscript_takes_any_size(kind, tmp_path):
    torch.manual_seed(0)
    network = kind(feature_size=8).eval()
    torch.jit.script(network).save(tmp_path / "model.ts")
    scripted = torch.jit.load(tmp_path / "model.ts")
    for image in (torch.randn(1, 4, 37, 32, 18), torch.randn(2, 4, 9, 44, 30)):
        with torch.no_grad():
            torch.testing.assert_close(scripted(image), network(image), atol=1e-4, rtol=1e-4)


def test_onnx_runtime_matches(kind, tmp_path):
    torch.manual_seed(0)
    network, size = kind(feature_size=8).eval(), (1, 4, 34, 16, 12)
    torch.onnx.export(network, (torch.zeros(size),), tmp_path / "model.onnx", input_names=["image"], dynamo=True)
    image = torch.randn(size)
    (logits,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"image": image.numpy()})
    torch.testing.assert_close(torch.from_numpy(logits), network(image).detach(), atol=1e-4, rtol=1e-4)
