"""Reads an image file with the reader for its format."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from bundles.core.errors import Refusal, about
from bundles.formats import nifti
from bundles.formats.image_file import Header, ImageFile

IMAGE_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".mha")


def image_stem(path: Path) -> str | None:
    """The name without its image suffix, or None for any other file."""
    suffix = next((suffix for suffix in IMAGE_SUFFIXES if path.name.lower().endswith(suffix)), None)
    return path.name[: -len(suffix)] if suffix else None


def read_header(path: Path) -> Header:
    with about(path):
        return _reader(path).read_header(path)


def description_of(path: Path) -> str:
    """Where our stamps are. A file that is absent or cannot be read has none."""
    try:
        return read_header(path).description
    except Refusal:
        return ""


def read_image(path: Path) -> ImageFile:
    with about(path):
        return _reader(path).read_image(path)


def _reader(path: Path) -> ModuleType:
    if not path.is_file():
        raise Refusal("there is no such file. Correct the path.")
    if image_stem(path) is None:
        raise Refusal(f"its format is not supported. Convert it to one of {', '.join(IMAGE_SUFFIXES)}.")
    return import_module("bundles.formats.itk_formats") if path.suffix.lower() in (".nrrd", ".mha") else nifti
