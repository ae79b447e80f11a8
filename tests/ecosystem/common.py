"""These tests run the project as a user does: in other processes, in environments where it is not installed."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
BUNDLES = ("swinbts_bundle", "swinvnetr_bundle")
CASES = ("BraTS2021_00005", "BraTS-SSA-00007-000")  # stored LPS with labels 1, 2, 4, and RAS with 1, 2, 3


def run(*command, cwd, **environment):
    result = subprocess.run([*map(str, command)], cwd=cwd, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def python(*arguments, cwd, **environment):
    return run(sys.executable, *arguments, cwd=cwd, **environment)


def assert_project_is_not_installed(folder):
    check = "from importlib.util import find_spec; print(find_spec('bundles'), find_spec('shared_networks'))"
    assert python("-c", check, cwd=folder).strip() == "None None"


def real_case(name=CASES[0]):
    if not os.environ.get("BRATS_DIR"):
        pytest.skip("BRATS_DIR is not set")
    return Path(os.environ["BRATS_DIR"], "train", name)


def voxels(path):
    return np.asanyarray(nib.load(path).dataobj)


def assert_finds_the_tumour(mask, case, least_dice=0.8):
    found, true = voxels(mask) > 0, voxels(next(case.glob("*seg.nii*"))) > 0
    assert 2 * (found & true).sum() / (found.sum() + true.sum()) > least_dice


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
