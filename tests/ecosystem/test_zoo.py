import hashlib
import json
import shutil
import subprocess
import sys
import zipfile
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler
from urllib.parse import unquote, urlparse

import pytest

from tests.ecosystem.common import (
    BUNDLES,
    ROOT,
    assert_finds_the_tumour,
    assert_project_is_not_installed,
    python,
    real_case,
    serving,
)

LOAD = """
import sys, torch
from monai.bundle import load
folder, name = sys.argv[1:]
sys.path.insert(0, f"{folder}/{name}")
saved = torch.load(f"{folder}/{name}/models/model.pt", weights_only=True)
for kind in ("train", "inference"):
    state = load(name, bundle_dir=folder, workflow_type=kind, device="cpu").state_dict()
    print("equal", state.keys() == saved.keys() and all(torch.equal(state[k], saved[k].float()) for k in saved))
"""


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    assert_project_is_not_installed(folder)
    python("-m", "bundles", "package", "--output_dir", folder, cwd=ROOT)
    return folder


def unpacked(dist, bundle, folder):
    shutil.unpack_archive(next(dist.glob(f"{bundle}_v*.zip")), folder)
    return folder / bundle


@pytest.mark.parametrize("bundle", BUNDLES)
def test_a_downloaded_archive_segments_and_loads(dist, bundle, tmp_path):
    case, (archive,) = real_case(), dist.glob(f"{bundle}_v*.zip")
    with serving(partial(SimpleHTTPRequestHandler, directory=dist)) as address:
        source = ("--name", bundle, "--url", f"{address}/{archive.name}", "--bundle_dir", tmp_path / "zoo")
        python("-m", "monai.bundle", "download", *source, cwd=tmp_path)
    root = tmp_path / "zoo" / bundle
    where = ("--bundle_root", root, "--config_file", root / "configs/inference.json")
    data = ("--dataset_dir", case, "--output_dir", "out", "--report", "true")
    python("-m", "monai.bundle", "run", "inference", *where, *data, cwd=tmp_path)
    assert_finds_the_tumour(tmp_path / f"out/{case.name}.nii.gz", case)
    assert case.name in (tmp_path / "out/report.html").read_text()
    assert python("-c", LOAD, root.parent, bundle, cwd=tmp_path).count("equal True") == 2


def test_the_overlay_for_several_gpus_works_from_outside_an_archive(dist, tmp_path):
    root = unpacked(dist, BUNDLES[0], tmp_path / "zoo")
    configs = [str(root / "configs" / name) for name in ("train.json", "multi_gpu_train.json")]
    where = ("--bundle_root", root, "--config_file", configs, "--dataset_dir", real_case(), "--output_dir", "run")
    brief = ("--fold", "all", "--epochs", 1, "--steps_per_epoch", 1, "--roi_size", 32)
    assert "The run is a bundle" in python("-m", "monai.bundle", "run", "training", *where, *brief, cwd=tmp_path)


def test_the_hugging_face_layout(dist, tmp_path):
    """The repository holds an archive's top folder at its root, and the revision is the version."""
    case, root = real_case(), unpacked(dist, BUNDLES[1], tmp_path / "repository")
    files = {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()}
    commit = "1" * 40

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = unquote(urlparse(self.path).path)
            if "/resolve/" in path:
                body = files[path.split("/", 5)[5]]
            elif "/tree/" in path:
                body = json.dumps(
                    [
                        {"type": "file", "path": name, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
                        for name, content in files.items()
                    ]
                ).encode()
            else:
                listing = {"id": "lab/model", "sha": commit, "siblings": [{"rfilename": name} for name in files]}
                body = json.dumps(listing).encode()
            self.send_response(200)
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    version = json.loads(files["configs/metadata.json"])["version"]
    with serving(Hub) as address:
        source = ("--name", "model", "--source", "huggingface_hub", "--repo", "lab/model", "--version", version)
        hub = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "cache"), "HF_HUB_DISABLE_XET": "1"}
        python("-m", "monai.bundle", "download", *source, "--bundle_dir", tmp_path, cwd=tmp_path, **hub)
    assert {name: (tmp_path / "model" / name).read_bytes() for name in files} == files
    python("-m", "bundles", "segment", case, "--output_dir", tmp_path / "out", cwd=tmp_path / "model")
    assert_finds_the_tumour(tmp_path / f"out/{case.name}.nii.gz", case)


def test_a_bundle_that_meets_older_shared_code_says_so(dist, tmp_path):
    older, newer = (unpacked(dist, bundle, tmp_path) for bundle in BUNDLES)
    (older / "bundles/version.py").write_text('__version__ = "0.0.9"\n')
    script = f"import sys; sys.path.insert(0, {str(older)!r}); import bundles\n{LOAD}"
    result = subprocess.run(
        [sys.executable, "-c", script, tmp_path, newer.name], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 1 and "equal" not in result.stdout
    assert f"this process has imported 0.0.9 from {older}" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("bundle", BUNDLES)
def test_the_zoos_contribution_rules(dist, bundle):
    (path,) = dist.glob(f"{bundle}_v*.zip")
    with zipfile.ZipFile(path) as archive:
        sizes = {entry.filename.removeprefix(f"{bundle}/"): entry.file_size for entry in archive.infolist()}
        assert {name.split("/")[0] for name in archive.namelist()} == {bundle}
        metadata, train, inference = (
            json.loads(archive.read(f"{bundle}/configs/{name}.json")) for name in ("metadata", "train", "inference")
        )
    assert {"LICENSE", "models/model.pt", "docs/README.md", "docs/data_license.txt"} <= sizes.keys()
    assert max(sizes.values()) < 25e6 and "_v" not in bundle
    assert path.name == f"{bundle}_v{metadata['version']}.zip" and metadata["version"] in metadata["changelog"]
    assert metadata["name"] and metadata["data_source"]
    for config in (train, inference):
        assert {"bundle_root", "device", "dataset_dir", "output_dir", "network_def"} <= config.keys()
    for section in (train["train"], train["validate"]):
        assert "data" in section["dataset"] and section["handlers"]
