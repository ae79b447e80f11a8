"""Writing files so that they appear whole or not at all."""

import hashlib
import json
import os
import time
import uuid
from itertools import count
from pathlib import Path
from typing import Any

from bundles.core.errors import Refusal

PARTIAL_PATTERN = ".*.partial"


def write_bytes(path: Path, content: bytes | memoryview, is_private: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(PARTIAL_PATTERN.replace("*", uuid.uuid4().hex))
    try:
        partial.touch(0o600 if is_private else 0o666)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def json_text(content: Any) -> str:
    return json.dumps(content, indent=2, ensure_ascii=True) + "\n"


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, json_text(content).encode())


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def digest_of(content: Any) -> str:
    """A short name for plain data, which changes whenever the data does."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_empty(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise Refusal(f"{folder} is not empty. Choose a new output_dir.")


def given_or_timestamped(given: str | Path | None, parent: str = "results") -> Path:
    """The folder that the user named, or a new parent/TIMESTAMP, numbered if another command took that second."""
    if given:
        return Path(given).expanduser()
    stamp = time.strftime("%Y%m%d-%H%M%S")
    names = (f"{stamp}-{n}" if n > 1 else stamp for n in count(1))
    while True:
        folder = Path(parent, next(names))
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        return folder
