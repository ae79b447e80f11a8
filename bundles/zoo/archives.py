"""Zoo archives. The same bundle and code always give the same bytes."""

import hashlib
import io
import logging
import zipfile
from collections.abc import Sequence
from pathlib import Path

from bundles.definition.launch import parse_bundle
from bundles.definition.metadata import METADATA_FILE
from bundles.errors import Refusal
from bundles.files import read_json, write_bytes, write_json
from bundles.zoo.contents import Files, bundle_files, code_files

logger = logging.getLogger(__name__)

MODEL_INFO, CHECKSUMS = "model_info.json", "SHA256SUMS"
SIGNATURE = b"python -m bundles package"


def write_archives(roots: Sequence[Path], folder: Path, url: str) -> None:
    """Entries for other archives in `folder` are kept."""
    archives = dict(map(_archive, roots))
    if len(archives) < len(roots):
        raise Refusal("two of the bundles have the same id and version. Name each once.")
    for path in (folder / name for name in archives):
        if path.exists() and not path.read_bytes().endswith(SIGNATURE):
            raise Refusal(f"{path} exists and is not an archive that this command wrote. Choose another output_dir.")
    info = read_json(folder / MODEL_INFO) if (folder / MODEL_INFO).exists() else {}
    sums = (folder / CHECKSUMS).read_text().splitlines() if (folder / CHECKSUMS).exists() else []
    for name, content in archives.items():
        write_bytes(folder / name, content)
        source = f"{url.rstrip('/')}/{name}" if url else name
        info[name.removesuffix(".zip")] = {"checksum": hashlib.sha1(content).hexdigest(), "source": source}  # the zoo's
        sums = [
            *(line for line in sums if not line.endswith(f" {name}")),
            f"{hashlib.sha256(content).hexdigest()}  {name}",
        ]
        logger.info("Wrote %s (%.1f MB)", folder / name, len(content) / 1e6)
    write_json(folder / MODEL_INFO, info)
    write_bytes(folder / CHECKSUMS, "".join(f"{line}\n" for line in sums).encode())


def _archive(root: Path) -> tuple[str, bytes]:
    parse_bundle(root, device="cpu").get_parsed_content("weights_loader").load()  # only weights that fit are shipped
    metadata = read_json(root / METADATA_FILE)
    name = metadata["bundle_id"]
    return f"{name}_v{metadata['version']}.zip", _zipped(name, bundle_files(root) | code_files())


def _zipped(top_folder: str, files: Files) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = SIGNATURE
        for name in sorted(files):
            entry = zipfile.ZipInfo(f"{top_folder}/{name}")  # dated 1980
            entry.create_system, entry.external_attr = 3, 0o100644 << 16  # a plain Unix file, on any system
            archive.writestr(entry, files[name], zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
