"""Writing files so that they appear whole or not at all."""

import json
import os
import time
import uuid
from itertools import count
from pathlib import Path
from typing import Any

from bundles.errors import Refusal

PARTIAL_PATTERN = ".*.partial"


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(PARTIAL_PATTERN.replace("*", uuid.uuid4().hex))
    try:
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


def check_empty(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise Refusal(f"{folder} is not empty. Choose a new output_dir.")


def timestamped_folder(parent: Path) -> Path:
    """Makes parent/TIMESTAMP, numbered if another command took that second."""
    stamp = time.strftime("%Y%m%d-%H%M%S")
    names = (f"{stamp}-{n}" if n > 1 else stamp for n in count(1))
    while True:
        folder = parent / next(names)
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        return folder
