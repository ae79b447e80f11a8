"""NRRD and MHA through ITK, which takes seconds to load: import this module only when a file needs it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import itk
import numpy as np
from nibabel.affines import from_matvec

from bundles.cases.image_file import Header, ImageFile, checked_grid, count_channels, no_orientation, unreadable

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])

_lazy_loading = threading.Lock()  # ITK loads its modules on first use


def read_header(path: Path) -> Header:
    with _opened(path) as header:
        return Header(count_channels(_shape(header)))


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
        return ImageFile(data.reshape((*shape[:3], channels)), grid)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with _lazy_loading:
        header = itk.NrrdImageIO.New() if path.suffix.lower() == ".nrrd" else itk.MetaImageIO.New()
        header.SetFileName(str(path))
        try:
            header.ReadImageInformation()
            yield header
        except RuntimeError as error:
            raise unreadable(str(error).strip().splitlines()[-1]) from None


def _shape(header: Any) -> list[int]:
    sizes = [header.GetDimensions(axis) for axis in range(header.GetNumberOfDimensions())]
    return [*sizes, header.GetNumberOfComponents()] if len(sizes) >= 3 else sizes
