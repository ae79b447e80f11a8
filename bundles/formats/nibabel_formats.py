"""NIfTI's .hdr and .img pairs, and FreeSurfer's .mgz."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.freesurfer.mghformat import MGHError
from nibabel.spatialimages import HeaderDataError

from bundles.core.grid import Grid
from bundles.formats.image_file import Header, ImageFile, checked_grid, count_channels, no_orientation, unreadable
from bundles.formats.nifti import placed

GOOD_RAS_FLAG = slice(28, 30)  # in an MGH header. nibabel makes up an orientation where it is 0


def read_header(path: Path) -> Header:
    with _opened(path) as image:
        return Header(count_channels(image.shape))


def read_image(path: Path) -> ImageFile:
    with _opened(path) as image:
        channels = count_channels(image.shape)
        grid, warnings = _grid(path, image)
        data = np.asanyarray(image.dataobj)
        if data.dtype.kind not in "iuf":
            raise ValueError("its voxels are colours or complex numbers")
        return ImageFile(data.reshape((*grid.shape, channels)), grid, warnings=warnings)


def _grid(path: Path, image: nib.spatialimages.SpatialImage) -> tuple[Grid, tuple[str, ...]]:
    if isinstance(image.header, nib.Nifti1Header):
        return placed(image.header)
    if isinstance(image, nib.MGHImage):
        # Reading to the end also makes gzip verify its checksum.
        content = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".mgz" else path.read_bytes()
        if any(content[GOOD_RAS_FLAG]):
            return checked_grid(image.shape, image.affine), ()
    raise no_orientation()  # Analyze 7.5 never says which side is left


@contextmanager
def _opened(path: Path) -> Iterator[nib.spatialimages.SpatialImage]:
    try:
        yield nib.load(path, mmap=False)  # type: ignore[misc]
    except (
        OSError,
        EOFError,
        ValueError,
        KeyError,
        TypeError,
        zlib.error,
        HeaderDataError,
        ImageFileError,
        MGHError,
    ) as error:
        raise unreadable(str(error).splitlines()[0]) from None
