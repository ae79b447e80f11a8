"""NRRD and MHA through ITK, which takes seconds to load: import this module only when a file needs it."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import itk
import numpy as np
from nibabel.affines import from_matvec

from bundles.core.grid import LPS_TO_RAS, Volume
from bundles.formats.image_file import Header, ImageFile, checked_grid, count_channels, no_orientation, unreadable

DESCRIPTION_KEY = "bundles_stamp"

_lazy_loading = threading.Lock()  # ITK loads its modules on first use


def read_header(path: Path) -> Header:
    with _opened(path) as header:
        return Header(count_channels(_shape(header)), _description(header))


def read_image(path: Path) -> ImageFile:
    with _opened(path) as header:
        shape = _shape(header)
        channels = count_channels(shape)
        if path.suffix.lower() == ".nrrd" and not header.GetMetaDataDictionary().HasKey("NRRD_space"):
            raise no_orientation()
        axes = np.array([np.multiply(header.GetDirection(axis)[:3], header.GetSpacing(axis)) for axis in range(3)])
        grid = checked_grid(shape, LPS_TO_RAS @ from_matvec(axes.T, [header.GetOrigin(axis) for axis in range(3)]))

        # A list axis needs a VectorImage, and a fourth spatial axis a 4D image.
        is_vector = header.GetNumberOfComponents() > 1
        kind = itk.VectorImage[itk.F, 3] if is_vector else itk.Image[itk.F, 4 if channels > 1 else 3]
        reader = itk.ImageFileReader[kind].New(FileName=str(path), ImageIO=header)
        reader.Update()
        data = itk.array_from_image(reader.GetOutput())
        data = data.transpose(2, 1, 0, 3) if is_vector else data.T
        return ImageFile(data.reshape((*shape[:3], channels)), grid, _description(header))


def as_nrrd(volume: Volume, description: str) -> bytes:
    """A fourth axis becomes the components of each voxel."""
    data, lps = volume.data, LPS_TO_RAS @ volume.grid.affine
    with _lazy_loading, TemporaryDirectory() as folder:
        voxels = np.ascontiguousarray(data.swapaxes(0, 2), np.float32 if data.ndim == 4 else data.dtype)
        image = itk.image_from_array(voxels, ttype=itk.VectorImage[itk.F, 3] if data.ndim == 4 else None)
        image.SetSpacing(volume.grid.spacing.tolist())
        image.SetOrigin(lps[:3, 3].tolist())
        image.SetDirection(itk.matrix_from_array(np.ascontiguousarray(lps[:3, :3] / volume.grid.spacing)))
        image[DESCRIPTION_KEY] = description
        itk.imwrite(image, str(path := Path(folder, "image.nrrd")), compression=True)
        return path.read_bytes()


def _description(header: Any) -> str:
    fields = header.GetMetaDataDictionary()
    return str(fields[DESCRIPTION_KEY]) if fields.HasKey(DESCRIPTION_KEY) else ""


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with _lazy_loading:
        header = itk.NrrdImageIO.New() if path.suffix.lower() == ".nrrd" else itk.MetaImageIO.New()
        header.SetFileName(str(path))
        try:
            header.ReadImageInformation()
            yield header
        except RuntimeError as error:
            # ITK quotes the header, which may name a patient, and this reason goes into reports.
            raise unreadable(re.sub(r'".*"', '"…"', str(error).strip().splitlines()[-1])) from None


def _shape(header: Any) -> list[int]:
    sizes = [header.GetDimensions(axis) for axis in range(header.GetNumberOfDimensions())]
    return [*sizes, header.GetNumberOfComponents()] if len(sizes) >= 3 else sizes
