"""The shipped weights. Those that need real cases use ones from train/, so they check the plumbing, not accuracy."""

import hashlib
import json
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from monai.bundle import ckpt_export, load, onnx_export

import bundles
from bundles.inference.explanation.gradcam import gradcam
from bundles.runtime.devices import autocast
from tests.support import BUNDLES, ROOT, from_environment, segment, weights, workflow

pytestmark = pytest.mark.parametrize("bundle", BUNDLES)
CASE = "train/BraTS2021_00005"


def real_patch(bundle):
    """(1, 4, 64, 64, 64) around a tumour."""
    item = workflow(
        bundle, "inference.json", "evaluate.json", dataset_dir=from_environment("BRATS_DIR") / CASE
    ).dataset[0]
    start = (
        torch.from_numpy(item["scan"].label.tumour.on(item["scan"].grid)).nonzero().float().mean(dim=0).int() - 32
    ).clamp(min=0)
    return item["image"].as_tensor()[None, :, *(slice(first, first + 64) for first in start)].contiguous()


def test_the_weights_are_small_and_are_the_ones_that_were_measured(bundle):
    content = (ROOT / bundle / "models/model.pt").read_bytes()
    measured = json.loads((ROOT / bundle / "configs/metadata.json").read_text())["weights"]
    assert len(content) <= 16 * 2**20 and hashlib.sha256(content).hexdigest() == measured["sha256"]
    assert {tensor.dtype for tensor in weights(ROOT / bundle).values()} == {torch.float16}
    assert f"{measured['test_scores']['default']['dice']['mean'][0]:.3f}" in (ROOT / "README.md").read_text()


def test_they_segment_a_real_case(bundle, tmp_path):
    output = segment(bundle, from_environment("BRATS_DIR") / CASE, tmp_path, "evaluate.json")
    assert pd.read_csv(output / "scores.csv").dice.min() > 0.75
    assert "seen in training" in pd.read_csv(output / "volumes.csv").warnings[0]
    assert sum(path.stat().st_size for path in output.glob("report_files/*")) <= 3e6


def test_a_resected_core_is_not_found_again(bundle, tmp_path):
    case = from_environment("BRATS_DIR") / CASE
    before, after = (
        pd.read_csv(
            segment(bundle, case, tmp_path / name, "evaluate.json", hardship=name, report=False) / "volumes.csv"
        )
        for name in ("none", "cavity")
    )
    assert after.tc_ml[0] < 0.1 * before.tc_ml[0] and after.wt_ml[0] > 0.3 * before.wt_ml[0]


def test_they_segment_a_real_case_from_t1c_and_flair(bundle, tmp_path):
    (tmp_path / "data").mkdir()
    for ending in ("t1ce", "flair", "seg"):
        shutil.copy(next((from_environment("BRATS_DIR") / CASE).glob(f"*_{ending}.nii.gz")), tmp_path / "data")
    output = segment(bundle, tmp_path / "data", tmp_path / "out", "evaluate.json", allow_missing=True, report=False)
    assert pd.read_csv(output / "scores.csv").dice.min() > 0.75


def test_exports_match_eager_pytorch(bundle, tmp_path):
    root, image = ROOT / bundle, real_patch(bundle)
    files = {
        "ckpt_file": "models/model.pt",
        "meta_file": "configs/metadata.json",
        "config_file": "configs/inference.json",
    }
    files = {name: str(root / path) for name, path in files.items()}
    ckpt_export("network_def", tmp_path / "model.ts", **files)
    onnx_export("network_def", str(tmp_path / "model.onnx"), input_shape=list(image.shape), **files)
    network = load(bundle, bundle_dir=ROOT, device="cpu").eval()
    scripted, session = torch.jit.load(tmp_path / "model.ts"), onnxruntime.InferenceSession(tmp_path / "model.onnx")
    with torch.no_grad():
        expected, odd = network(image), image[..., :37, :50, :21]
        assert (expected > 0).float().mean() > 0.02
        torch.testing.assert_close(scripted(image), expected, atol=1e-3, rtol=1e-4)
        torch.testing.assert_close(scripted(odd), network(odd), atol=1e-3, rtol=1e-4)
    (logits,) = session.run(None, {session.get_inputs()[0].name: image.numpy()})
    np.testing.assert_allclose(logits, expected, atol=1e-3, rtol=1e-4)


def test_heat_falls_on_the_tumour_and_depends_on_the_weights(bundle):
    configs = ("inference.json", "evaluate.json", "explain.json")
    made = workflow(bundle, *configs, dataset_dir=from_environment("BRATS_DIR") / CASE)
    network, item = load(bundle, bundle_dir=ROOT, device="cpu").eval().requires_grad_(False), made.dataset[0]
    image, tumour = (
        item["image"].as_tensor()[None],
        torch.from_numpy(item["scan"].label.tumour.on(item["scan"].grid)) > 0,
    )
    regions, brain = torch.stack([tumour & False, tumour, tumour & False]), image[0].any(dim=0)

    def heat():
        return gradcam(network, made.inferer.slide, image, brain, regions, [made.parser["layer"]], centre_heat=True)[0][
            1
        ]

    trained = heat()
    torch.manual_seed(0)
    network = made.parser.get_parsed_content("network_def").eval().requires_grad_(False)  # with random weights
    assert trained[tumour].mean() > 2.5 * trained[brain].mean()
    assert abs(np.corrcoef(trained[brain], heat()[brain])[0, 1]) < 0.6


def test_a_cpu_with_bfloat16_gives_nearly_the_same_mask(bundle, monkeypatch):
    network, image, cpu = bundles.load_network(bundle), real_patch(bundle), torch.device("cpu")
    logits = {}
    for has_it, amp in ((False, True), (True, False), (True, True)):
        monkeypatch.setattr("bundles.runtime.devices.cpu_has_bfloat16", lambda has_it=has_it: has_it)
        with torch.no_grad(), autocast(cpu, amp):
            logits[has_it, amp] = network(image).float()
    exact, also_exact, rounded = logits.values()
    assert exact.equal(also_exact) and not exact.equal(rounded)
    assert 2 * ((exact > 0) & (rounded > 0)).sum() / ((exact > 0).sum() + (rounded > 0).sum()) > 0.99
