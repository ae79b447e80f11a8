"""A series as a volume. Each frame is placed by its own position, and nothing is written to disk."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.uid import ImplicitVRLittleEndian

from bundles.core.errors import Refusal
from bundles.core.grid import Grid, affine_of
from bundles.formats.dicom.files import READ_ERRORS, opened
from bundles.formats.dicom.headers import FrameKind, frame_kind, frame_values, quietly
from bundles.formats.dicom.lattice import lattice
from bundles.formats.dicom.series import MAX_SERIES_BYTES, DicomSeries
from bundles.formats.image_file import ImageFile, checked_grid, count_channels

UNREADABLE = "one of its files cannot be read. Copy the export again."


@dataclass(frozen=True, eq=False)
class Frame:
    """One image of a classic or an enhanced file."""

    file: Dataset
    index: int  # in its file
    position: list[float]
    cosines: list[float]
    pixel_mm: list[float]
    kind: FrameKind
    slope: float
    intercept: float


def read_series(series: DicomSeries) -> ImageFile:
    """Intensities are the displayed ones, and rows run upwards, as in dcm2niix's files."""
    with quietly():
        frames = wanted_frames(read_files(series))
        grid, numbers = lattice_of(frames)
        count_channels((*grid.shape[:2], len(frames)))
        slices: list[list[np.ndarray]] = [[] for _ in range(grid.shape[2])]
        for number, image in zip(numbers, _images(frames), strict=True):
            slices[number].append(image)
    if all(np.array_equal(copy, first) for first, *copies in slices for copy in copies):
        slices = [images[:1] for images in slices]
    if len(set(map(len, slices))) > 1:
        raise Refusal("some of its slices are there more often than others. Export it again.")
    rows_upwards = affine_of(np.diag([1, -1, 1]), [0, grid.shape[1] - 1, 0])
    data = np.array(list(zip(*slices, strict=True)))[:, :, ::-1].T
    if frames[0].file.get("PhotometricInterpretation") == "MONOCHROME1":  # the lowest value is shown white
        data = data.max() - data
    return ImageFile(data, checked_grid(grid.shape, grid.affine @ rows_upwards))


def read_files(series: DicomSeries, with_pixels: bool = True) -> list[Dataset]:
    """Reads a series' files, in the order in which they were made."""
    files, room = [], -1 if series.is_too_large else MAX_SERIES_BYTES  # gzip may hide the size until it is read
    for _, stream in opened(series.files):
        if stream is None:
            raise Refusal(UNREADABLE)
        try:
            content = io.BytesIO()  # a stream out of a zip is slow to seek in
            while room >= 0 and (piece := stream.read(2**20)):
                room -= content.write(piece)
            if room < 0:
                break
            content.seek(0)
            files.append(pydicom.dcmread(content, stop_before_pixels=not with_pixels, force=True))
        except READ_ERRORS:
            raise Refusal(UNREADABLE) from None
    if room < 0:
        raise Refusal(f"it is larger than the limit of {MAX_SERIES_BYTES // 10**9} GB for a series.")
    return sorted(files, key=lambda file: frame_values(file, 0, "FrameContentSequence", "InstanceNumber")[:1])


def wanted_frames(files: list[Dataset]) -> list[Frame]:
    """The frames of the best kind."""
    try:
        frames = [_frame(file, index) for file in files for index in range(int(file.get("NumberOfFrames") or 1))]
    except (IndexError, TypeError, ValueError):
        raise Refusal("its frames' positions are damaged. Export it again.") from None
    best = max(frame.kind for frame in frames)
    return [frame for frame in frames if frame.kind == best]


def _frame(file: Dataset, index: int) -> Frame:
    def numbers(group: str, name: str, *default: float) -> list[float]:
        return [float(value) for value in frame_values(file, index, group, name)] or list(default)

    return Frame(
        file,
        index,
        position=numbers("PlanePositionSequence", "ImagePositionPatient"),
        cosines=numbers("PlaneOrientationSequence", "ImageOrientationPatient"),
        pixel_mm=numbers("PixelMeasuresSequence", "PixelSpacing"),
        kind=frame_kind(file, index),
        slope=numbers("PixelValueTransformationSequence", "RescaleSlope", 1)[0] or 1,
        intercept=numbers("PixelValueTransformationSequence", "RescaleIntercept", 0)[0],
    )


def lattice_of(frames: list[Frame]) -> tuple[Grid, np.ndarray]:
    """The grid of (columns, rows, slices), and each frame's slice in it."""
    if any((len(each.position), len(each.cosines), len(each.pixel_mm)) != (3, 6, 2) for each in frames):
        raise Refusal("its images have no position, orientation or pixel size. Export it again.")
    positions, cosines, pixel_mm = (
        np.array([getattr(frame, name) for frame in frames]) for name in ("position", "cosines", "pixel_mm")
    )
    sizes = {(frame.file.get("Columns") or 0, frame.file.get("Rows") or 0) for frame in frames}
    if len(sizes) > 1 or np.ptp(pixel_mm, axis=0).max() > 0.01 * pixel_mm.min() or np.ptp(cosines, axis=0).max() > 0.03:
        raise Refusal("its images differ in size or direction, and so are not one volume. Export it again.")
    return lattice(positions, cosines, np.median(pixel_mm, axis=0).tolist(), sizes.pop())


def _images(frames: list[Frame]) -> Iterator[np.ndarray]:
    """(rows, columns) for each frame."""
    for frame in frames:
        file = frame.file
        file.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)  # of a file with no preamble
        if file.get("SamplesPerPixel", 1) != 1:
            raise Refusal("it is in colour, and so is no scan. Export the original series.")
        try:
            stored = file.pixel_array.reshape(-1, file.Rows, file.Columns)[frame.index]
        except MemoryError:
            raise
        except Exception:  # the decoders' errors have no common base, and may quote the header
            raise Refusal("its pixels are damaged, or in a form that cannot be decoded. Export it again.") from None
        yield stored * np.float32(frame.slope) + np.float32(frame.intercept)
