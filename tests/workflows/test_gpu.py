import json

import numpy as np
import pytest
import torch
from monai.losses import DiceFocalLoss

from shared_networks import SwinBTS, SwinVNETR
from tests.support import BUNDLES, segment, train, voxels

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("bundle", BUNDLES)
@pytest.mark.parametrize("capability", [(7, 0), (8, 0)], ids=["float16", "bfloat16"])
def test_mixed_precision_learns(bundle, capability, dataset, tmp_path, monkeypatch):
    if capability > torch.cuda.get_device_capability():
        pytest.skip("this GPU has no bfloat16")
    monkeypatch.setattr("bundles.runtime.devices.FIRST_WITH_BFLOAT16", (0, 0) if capability[0] == 8 else (99, 0))
    run = train(dataset, tmp_path, bundle, device="cuda", feature_size=16, steps_per_epoch=300, learning_rate=0.005)
    assert json.loads((run / "configs/metadata.json").read_text())["eval_metrics"]["mean_dice"] > 0.7


def test_the_gpu_gives_the_cpus_masks(trained_run, dataset, tmp_path):
    on_cpu, on_gpu = (segment(trained_run, dataset, tmp_path / device, device=device) for device in ("cpu", "cuda"))
    for path in on_cpu.glob("*.nii.gz"):
        assert np.count_nonzero(voxels(path) != voxels(on_gpu / path.name)) < 0.03 * np.count_nonzero(voxels(path))


@pytest.mark.parametrize("kind", [SwinBTS, SwinVNETR])
def test_the_published_networks_train_in_11_gb(kind):
    network = kind(use_checkpoint=True).cuda()
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    image = torch.randn(1, 4, 128, 128, 128, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    for _ in range(2):
        with torch.autocast("cuda"):
            loss = DiceFocalLoss(sigmoid=True, gamma=0)(network(image).float(), (image[:, :3] > 1).float())
        loss.backward()
        optimizer.step()
    assert torch.cuda.max_memory_reserved() < 10 * 2**30
