import json
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from bundles.core.errors import Refusal

OURS, BASELINES = ("SwinBTS", "SwinVNETR"), ("SegResNet", "SwinUNETR")


def benchmark(
    dataset_dir: str | None = None,
    device: str = "cpu",
    repeats: int = 5,
    size: int = 128,
    baselines: str = ",".join(BASELINES),
) -> None:
    """Times both networks beside MONAI's SegResNet and SwinUNETR, each in a process of its own.

    For example, python -m bundles benchmark --dataset_dir scans

    Args:
        dataset_dir: real cases, to time each bundle's whole inference as well.
        device: cpu, or cuda to time training steps too.
        repeats: timed passes, of which the median is shown.
        size: side of the patch, a multiple of 32.
        baselines: which of SegResNet and SwinUNETR to run.
    """
    chosen = baselines.split(",")
    if not set(chosen) <= set(BASELINES) or repeats < 1 or size < 64 or size % 32:
        raise Refusal(
            f"choose baselines among {','.join(BASELINES)}, repeats from 1, and a size of 64, 96, 128 or more."
        )
    common = {"device": device, "repeats": repeats}
    patch = common | {"shape": [size] * 3}
    print(f"{platform.machine()}, {os.cpu_count()} cores, device {device}")

    rows = {}
    for name in (*OURS, *chosen):
        rows[name] = _probe("forward", network=name, keep_memory=False, **patch)
        if device == "cpu":  # again with the allocator setting that our commands use
            rows[f"{name}, memory kept"] = _probe("forward", network=name, keep_memory=True, **patch)
    _show(f"Forward pass, one 4×{size}³ patch, published sizes", rows, chosen[0])

    if device != "cpu":
        rows = {name: _probe("training_step", network=name, **patch) for name in (*OURS, *chosen)}
        rows |= {
            f"{name}, checkpointed": _probe("training_step", network=name, checkpoint=True, **patch) for name in OURS
        }
        _show(f"Training step, one 4×{size}³ patch, mixed precision", rows, chosen[-1])

    if dataset_dir:
        with tempfile.TemporaryDirectory() as scratch:
            where = {"dataset_dir": dataset_dir, "device": device}
            rows = {
                name: _probe("inference", network=name, scratch=str(Path(scratch) / name), **where) for name in OURS
            }
        whole = common | {"network": "SegResNet", "shape": [240, 240, 160], "repeats": min(repeats, 3)}
        rows["SegResNet"] = _probe("forward", keep_memory=False, **whole)
        _show(
            "Each further case from files to mask, default settings, against one pass on 240×240×160", rows, "SegResNet"
        )


def _probe(kind: str, **arguments: Any) -> dict[str, float]:
    command = [sys.executable, "-m", "bundles.commands.probes", kind, json.dumps(arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise Refusal(f"timing {arguments['network']} failed:\n{result.stderr[-1000:]}")
    return json.loads(result.stdout.splitlines()[-1])


def _show(title: str, rows: dict[str, dict[str, float]], baseline: str) -> None:
    table = pd.DataFrame(rows).T
    table[f"time / {baseline}"] = table["seconds"] / table["seconds"][baseline]
    print(f"\n{title}\n{table.to_string(float_format='{:.3f}'.format)}", flush=True)
