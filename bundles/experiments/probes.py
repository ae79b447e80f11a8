"""The benchmark's measurements. Each runs in a fresh process, so that its peak memory is its own."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from monai.losses import DiceFocalLoss
from monai.networks.nets import SegResNet, SwinUNETR
from torch.profiler import ProfilerActivity, profile

import shared_networks
from bundles.experiments.training_probes import PROBES
from bundles.finding import discovery
from bundles.inference import evaluator
from bundles.inference.sliding_window import fastest_for
from bundles.pipeline import result_writer
from bundles.pipeline.ensembles import segment_cohort
from bundles.pipeline.own_loops import load_network
from bundles.preparing import raw_scan, scan_reader
from bundles.runtime.devices import autocast
from bundles.runtime.memory import keep_freed_memory

STAGES = {
    "Finding": (discovery, "find_cases"),
    "Reading voxels": (raw_scan, "read_image"),
    "Stripping": (raw_scan, "brain_in"),
    "Registering": (raw_scan.RawScan, "alignment_of"),
    "Resampling and checks": (scan_reader, "read_scan"),
    "Networks and mask": (evaluator, "predict"),
    "Measuring, pictures and files": (result_writer, "save_result"),
}


def forward(network: str, shape: list[int], device: str, repeats: int) -> dict[str, float]:
    """Times a forward pass.

    Each network is tuned alike: mixed precision where the device has it, channels last, and freed memory kept.
    """
    keep_freed_memory()
    model, image = _build(network).to(device).eval(), torch.randn(1, 4, *shape, device=device)
    if isinstance(model, SegResNet | SwinUNETR):  # ours are channels last inside
        model.to(memory_format=torch.channels_last_3d)
        image = image.contiguous(memory_format=torch.channels_last_3d)
    with torch.no_grad(), autocast(torch.device(device)), fastest_for(model, image):
        return _timed(lambda: model(image), device, repeats)


def training_step(
    network: str, shape: list[int], device: str, repeats: int, checkpoint: bool = False
) -> dict[str, float]:
    model, image = _build(network, checkpoint).to(device), torch.randn(1, 4, *shape, device=device)
    optimizer, loss_function = (
        torch.optim.AdamW(model.parameters(), fused=True),
        DiceFocalLoss(sigmoid=True, gamma=0.0, batch=True),
    )

    def step() -> None:
        optimizer.zero_grad()
        with autocast(torch.device(device)):
            loss = loss_function(model(image).float(), (image[:, :3] > 1).float())
        loss.backward()
        optimizer.step()

    result = _timed(step, device, repeats)
    if device != "cpu":
        with profile(activities=[ProfilerActivity.CUDA]) as profiler:
            step()
            torch.cuda.synchronize(device)
        busy_seconds = sum(event.self_device_time_total for event in profiler.key_averages()) / 1e6
        result["GPU busy"] = busy_seconds / result["seconds"]
    return result


def cohort(dataset_dir: str, device: str, scratch: str) -> dict[str, float]:
    """Times `segment` with its defaults, from its first finished case to its last."""
    saved = _watched(result_writer, "save_result")
    segment_cohort(None, True, dataset_dir=dataset_dir, output_dir=scratch, device=device)
    if len(saved) < 2:
        raise SystemExit("dataset_dir must hold at least two cases.")
    return {"seconds": (saved[-1][1] - saved[0][1]) / (len(saved) - 1), "peak GB": _peak_gigabytes("cpu")}


def stages(case_dir: str, device: str, scratch: str) -> dict[str, float]:
    calls = {title: _watched(*place) for title, place in STAGES.items()}
    start = time.perf_counter()
    segment_cohort(None, True, dataset_dir=case_dir, output_dir=scratch, device=device)
    whole = time.perf_counter() - start
    seconds = {title: sum(end - begin for begin, end in times) for title, times in calls.items()}
    inner = ("Reading voxels", "Stripping", "Registering")
    seconds["Resampling and checks"] -= sum(seconds[title] for title in inner)
    return seconds | {"All, after the imports": whole}


def _watched(owner: object, name: str) -> list[tuple[float, float]]:
    """Fills with the start and end of each call."""
    function, times = getattr(owner, name), []

    def timed(*arguments: object, **named: object) -> object:
        start, result = time.perf_counter(), function(*arguments, **named)
        times.append((start, time.perf_counter()))
        return result

    setattr(owner, name, timed)
    return times


def _build(name: str, checkpoint: bool = False) -> torch.nn.Module:
    if name == "SegResNet":
        return SegResNet(in_channels=4, out_channels=3, init_filters=16, blocks_down=(1, 2, 2, 4), blocks_up=(1, 1, 1))
    if name == "SwinUNETR":
        return SwinUNETR(in_channels=4, out_channels=3, feature_size=48)
    if name.endswith("_bundle"):
        return load_network(name)
    return getattr(shared_networks, name)(use_checkpoint=checkpoint)


def _timed(action: Callable[[], object], device: str, repeats: int) -> dict[str, float]:
    seconds = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        action()
        if device != "cpu":
            torch.cuda.synchronize(device)
        seconds.append(time.perf_counter() - start)
    return {"seconds": statistics.median(seconds[1:]), "peak GB": _peak_gigabytes(device)}  # the first warms up


def _peak_gigabytes(device: str) -> float:
    if device != "cpu":
        return torch.cuda.max_memory_reserved(device) / 1e9
    if sys.platform == "win32":
        return float("nan")
    if sys.platform == "linux":  # where getrusage would count the peak of the process that started this one
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


if __name__ == "__main__":
    probes: list[Callable[..., dict[str, float]]] = [forward, training_step, cohort, stages, *PROBES]
    print(json.dumps({probe.__name__: probe for probe in probes}[sys.argv[1]](**json.loads(sys.argv[2]))))
