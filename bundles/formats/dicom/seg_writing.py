"""A mask as a DICOM SEG on the series that it was made from."""

import io
from copy import deepcopy

import highdicom
import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code

from bundles.core.errors import Refusal
from bundles.core.grid import LPS_TO_RAS, Grid, Volume, affine_of
from bundles.core.regions import Colour, Regions
from bundles.core.sequences import Missing
from bundles.core.tissues import CAVITY, ENHANCING, NECROSIS, OEDEMA, WHOLE, Tissues, name_of
from bundles.formats.dicom.files import opened
from bundles.formats.dicom.headers import OUR_MODEL_NAME, quietly
from bundles.formats.dicom.series import DicomSeries
from bundles.version import __version__

CATEGORY = Code("49755003", "SCT", "Morphologically Abnormal Structure")
CODES = {
    NECROSIS: Code("6574001", "SCT", "Necrosis"),
    OEDEMA: Code("79654002", "SCT", "Edema"),
    ENHANCING: Code("C113842", "NCIt", "Enhancing Lesion"),
    CAVITY: Code("2483006", "SCT", "Cavity"),
}
TUMOUR_CODE, OTHER_CODE = Code("108369006", "SCT", "Neoplasm"), Code("52988006", "SCT", "Lesion")
BRAIN = Code("12738006", "SCT", "Brain")
ALGORITHM_FAMILY = Code("123110", "DCM", "Artificial Intelligence")
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
SHARED_GROUPS = ("PixelMeasuresSequence", "PlaneOrientationSequence")
SERIES_NUMBER, LONGEST_LABEL = 9901, 64


def encoded_seg(
    tissues: Volume, regions: Regions, series: DicomSeries, missing: Missing = (), is_edited: bool = False
) -> bytes:
    """Tissues that the scan could not tell apart are one segment, unless an edit has told them apart."""
    parts: dict[int, Tissues] = {}
    for (own, part), merged in zip(regions.parts.items(), regions.values_without(missing)[1:].tolist(), strict=True):
        if value := own if merged == own or (tissues.data == own).any() else merged:
            parts[value] = parts.get(value, Tissues()) | part
    parts = dict(sorted(parts.items()))
    numbers = np.zeros(len(regions.parts) + 1, np.uint8)
    numbers[list(parts)] = range(1, len(parts) + 1)
    tissues = Volume(numbers[tissues.data], tissues.grid)
    with quietly():
        try:
            streams = (stream for _, stream in opened(series.files) if stream)
            sources = [_mended(pydicom.dcmread(stream, stop_before_pixels=True, force=True)) for stream in streams]
            seg = highdicom.seg.Segmentation(
                source_images=sources,
                pixel_array=np.stack(
                    [tissues.on(grid)[..., 0].T for source in sources for grid in _frame_grids(source)]
                ),
                segmentation_type="BINARY",
                segment_descriptions=[
                    _description(int(numbers[value]), part, regions.colours[value], is_edited)
                    for value, part in parts.items()
                ],
                series_instance_uid=highdicom.UID(),
                series_number=SERIES_NUMBER,
                sop_instance_uid=highdicom.UID(),
                instance_number=1,
                manufacturer="Swin BraTS bundles",
                manufacturer_model_name=OUR_MODEL_NAME,
                software_versions=__version__,
                device_serial_number="0",
                content_label="TUMOUR",
                content_description="For research only. Not a medical device",
                series_description="Tumour segmentation (research)",
            )
        except (
            AttributeError,
            IndexError,
            KeyError,
            TypeError,
            ValueError,
        ) as error:  # whose text may quote the header
            raise Refusal(f"the headers of {series} do not allow one ({type(error).__name__})") from None
        buffer = io.BytesIO()
        seg.save_as(buffer)
    return buffer.getvalue()


def _mended(source: Dataset) -> Dataset:
    """What real exports lack, or keep elsewhere, of what highdicom needs."""
    for name in MAY_BE_EMPTY:
        source.setdefault(name, "")
    if "ProcedureCodeSequence" in source and not all(map(len, source.ProcedureCodeSequence or [[]])):
        del source.ProcedureCodeSequence
    if frames := source.get("PerFrameFunctionalGroupsSequence"):
        shared = source.SharedFunctionalGroupsSequence[0]
        for name in (name for name in SHARED_GROUPS if name not in shared):
            shared[name] = deepcopy(frames[0][name])
            for frame in frames:
                del frame[name]
    return source


def _frame_grids(source: Dataset) -> list[Grid]:
    """One grid of (columns, rows, 1) for each frame. The mask is matched to them by place, and never by order."""
    planes = measures = source
    positions = [source]
    if frames := source.get("PerFrameFunctionalGroupsSequence"):
        measures, planes = (source.SharedFunctionalGroupsSequence[0][name][0] for name in SHARED_GROUPS)
        positions = [frame.PlanePositionSequence[0] for frame in frames]
    across, down = np.reshape(np.array(planes.ImageOrientationPatient, float), (2, 3))
    row_mm, column_mm = map(float, measures.PixelSpacing)
    axes = np.column_stack([across * column_mm, down * row_mm, np.cross(across, down)])
    corners = (np.array(each.ImagePositionPatient, float) for each in positions)
    return [Grid((source.Columns, source.Rows, 1), LPS_TO_RAS @ affine_of(axes, corner)) for corner in corners]


def _description(number: int, part: Tissues, colour: Colour, is_edited: bool) -> highdicom.seg.SegmentDescription:
    return highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=name_of(part).replace("_", " ")[:LONGEST_LABEL],
        segmented_property_category=CATEGORY,
        segmented_property_type=CODES.get(name_of(part), TUMOUR_CODE if part <= WHOLE else OTHER_CODE),
        algorithm_type="SEMIAUTOMATIC" if is_edited else "AUTOMATIC",
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(
            OUR_MODEL_NAME, ALGORITHM_FAMILY, __version__
        ),
        anatomic_regions=[BRAIN],
        display_color=highdicom.color.CIELabColor.from_rgb(*colour),
    )
