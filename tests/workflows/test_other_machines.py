"""Faults of GPUs, Windows and containers, as far as they can be provoked on Linux without a GPU."""

import os
import subprocess
import sys
from contextlib import nullcontext

import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from bundles.core.errors import Refusal
from bundles.finding.discovery import find_cases
from bundles.formats.quoting import quoted
from bundles.runtime import devices
from shared_networks import SwinBTS
from tests.support import BUNDLES, ROOT, python, save_case, save_dataset, segment, train


class FakeGpu(TorchDispatchMode):
    """Makes the meta device, whose tensors hold no values, as strict as a GPU. What is read from it is all ones."""

    def __init__(self):
        super().__init__()
        self.operations = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        name, options = operation.overloadpacket.__name__, options or {}
        given = [each for each in tree_leaves((arguments, options)) if isinstance(each, torch.Tensor)]
        if not any(each.is_meta for each in given):
            return operation(*arguments, **options)
        self.operations += 1
        if name == "_local_scalar_dense":
            return True if given[0].dtype == torch.bool else 1.0
        if name == "_to_copy" and options.get("device") == torch.device("cpu"):
            return torch.ones(given[0].shape, dtype=options.get("dtype") or given[0].dtype)
        if name == "copy_" and not given[0].is_meta:
            return given[0].fill_(1)
        assert name == "copy_" or all(each.is_meta or not each.ndim for each in given), f"{name} mixes devices"
        return None if name.startswith("_fused_adam") else operation(*arguments, **options)


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(devices, "DEVICE_TYPES", ("cpu", "meta"))
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda _: None)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    with FakeGpu() as fake:
        yield fake


@pytest.mark.usefixtures("gpu")
def test_the_fake_gpu_objects_to_a_mix():
    with pytest.raises(AssertionError, match="mm mixes devices"):
        torch.ones(2, 2, device="meta") @ torch.ones(2, 2)


@pytest.mark.parametrize("bundle", BUNDLES)
def test_training_and_inference_keep_to_one_device(bundle, gpu, tmp_path):
    data = save_dataset(tmp_path / "data", range(2))
    run = train(data, tmp_path / "run", bundle, device="meta", num_workers=0, steps_per_epoch=5)
    trained = gpu.operations
    segment(run, data, tmp_path / "out", device="meta", roi_size=24, window_growth=1, report=False)
    assert gpu.operations > trained + 1000 > 10_000
    assert len(list(tmp_path.glob("out/*.nii.gz"))) == 2


def test_the_attention_bias_starts_its_own_memory(monkeypatch):
    """CUDA's fused kernels reject a bias that is not aligned."""
    attend, offsets = functional.scaled_dot_product_attention, []

    def spy(query, key, value, attn_mask, **options):
        offsets.append(attn_mask.storage_offset())
        return attend(query, key, value, attn_mask, **options)

    monkeypatch.setattr(functional, "scaled_dot_product_attention", spy)
    SwinBTS(feature_size=8)(torch.zeros(1, 4, 64, 64, 64))
    assert len(offsets) > 8
    assert set(offsets) == {0}


@pytest.fixture
def old_gpu(monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nFor debugging")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)


@pytest.mark.usefixtures("old_gpu")
def test_a_gpu_too_old_for_this_torch_gives_way_to_the_cpu(caplog):
    assert devices.default_device() == torch.device("cpu")
    assert "no kernel image is available for execution on the device), so the CPU is used" in caplog.text
    with pytest.raises(Refusal, match=r"cannot compute on cuda:0.*--device cpu"):
        devices.checked_device("cuda")


def test_mps_is_refused():
    with pytest.raises(Refusal, match="Write cpu, cuda or cuda:N"):
        devices.checked_device("mps")


@pytest.mark.parametrize(("ending", "closed"), [("pass", True), ("1 / 0", False)])
def test_a_process_that_failed_does_not_wait_to_close_its_group(tmp_path, ending, closed):
    script = (
        "from bundles.runtime import processes\n"
        "processes.join_processes, processes.process_count = lambda device: None, lambda: 2\n"
        "processes.dist.destroy_process_group = lambda: print('closed')\n"
        f"with processes.together('cpu'): {ending}"
    )
    assert ("closed" in python("-c", script, cwd=tmp_path).stdout) == closed


def test_windows_gets_its_own_quotes_and_refuses_ids_that_it_cannot_store(tmp_path, monkeypatch):
    save_case(tmp_path, "who? 12:30")
    assert (quoted("my runs/it's"), find_cases(tmp_path)[0].problem) == ("'my runs/it'\"'\"'s'", None)
    monkeypatch.setattr("bundles.formats.quoting.IS_WINDOWS", True)
    assert quoted(r"C:\my runs\it's") == '"C:\\my runs\\it\'s"'
    assert "on Windows none of" in find_cases(tmp_path)[0].problem


def test_a_user_without_a_name_a_home_or_posix_modules_gets_a_mask(trained_run, tmp_path):
    script = (
        "import pwd, runpy, sys\n"
        "pwd.getpwuid = {}.__getitem__\n"
        "import torch\n"
        "sys.modules['resource'] = None\n"
        "runpy.run_module('bundles', run_name='__main__')"
    )
    save_case(tmp_path / "data", "p1")
    environment = {name: value for name, value in os.environ.items() if "USER" not in name and name != "LOGNAME"}
    command = [sys.executable, "-c", script, "segment", tmp_path / "data", tmp_path / "out", trained_run]
    done = subprocess.run(command, env=environment | {"HOME": os.devnull}, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out/p1.nii.gz").exists()
