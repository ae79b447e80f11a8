"""A series as a volume, through dcm2niix. ITK's reader would stack different image types and ignore tilt."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import dcm2niix

from bundles.core.errors import Refusal
from bundles.formats import nifti
from bundles.formats.dicom.files import READ_ERRORS, opened
from bundles.formats.dicom.series import DicomSeries
from bundles.formats.files import read_json
from bundles.formats.image_file import ImageFile

MAX_SERIES_BYTES = 4 * 10**9
LONGEST_SECONDS = 600
# Ignore the user's defaults file, write sidecars, name by nothing in the header, and use Philips' displayed scale.
OPTIONS = ("-g", "i", "-b", "y", "-z", "n", "-f", "volume", "-p", "n")
NOT_MAGNITUDE = ("_ph", "_real", "_imaginary", "_fieldmaphz", "_Tilt", "_Eq")


def read_series(series: DicomSeries) -> ImageFile:
    """The files are copied to a folder that only this user can read, and that is gone on return."""
    with TemporaryDirectory() as scratch:
        source, target = Path(scratch, "in"), Path(scratch, "out")
        source.mkdir(), target.mkdir()  # type: ignore[func-returns-value]
        _copy(series, source)
        try:
            # Its messages quote the headers, so none is passed on.
            arguments = [*OPTIONS, "-o", str(target), str(source)]
            dcm2niix.main(arguments, capture_output=True, timeout=LONGEST_SECONDS)
        except subprocess.TimeoutExpired:
            raise Refusal(f"converting it took over {LONGEST_SECONDS} seconds. Export it again.") from None
        made = [path for path in target.glob("*.nii") if not any(word in path.name for word in NOT_MAGNITUDE)]
        if not made:
            raise Refusal("its files are damaged, or in a form that dcm2niix cannot read. Export it again.")
        image = nifti.read_image(max(made, key=_preference))
    if series.slices > 1 and series.slices not in image.grid.shape:
        raise Refusal(f"not all of its {series.slices} slices could be read as one volume. Export it again.")
    return ImageFile(image.data, image.grid)


def _copy(series: DicomSeries, folder: Path) -> None:
    room = MAX_SERIES_BYTES
    for number, (_, stream) in enumerate(opened(series.files)):
        try:
            content = stream.read(room + 1) if stream else None
        except READ_ERRORS:
            content = None
        if content is None:
            raise Refusal("one of its files cannot be read. Copy the export again.")
        if (room := room - len(content)) < 0:
            raise Refusal(f"it is larger than the limit of {MAX_SERIES_BYTES // 10**9} GB for a series.")
        (folder / f"{number}.dcm").write_bytes(content)


def _preference(path: Path) -> tuple[int, float]:
    """The largest volume and, of a file with several echoes, the last, which is the T2."""
    sidecar = path.with_suffix(".json")
    return path.stat().st_size, read_json(sidecar).get("EchoTime", 0) if sidecar.is_file() else 0
