"""A mask's measurements as a structured report (TID 1500) that refers to its SEG."""

from collections.abc import Mapping, Sequence
from typing import Any

import highdicom
import numpy as np
from highdicom import sr
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from bundles.core.grid import LPS_TO_RAS
from bundles.formats.dicom.headers import OUR_MODEL_NAME
from bundles.formats.dicom.sources import Sources
from bundles.formats.dicom.writing import BRAIN, CODES, RESEARCH_ONLY, code_of, new_series
from bundles.formats.stamp import PRODUCT
from bundles.labels.tissues import ENHANCING, Tissues

SERIES_NUMBER = 9903
BRAIN_MRI, DEVICE = Code("24590-2", "LN", "Brain MRI"), Code("121007", "DCM", "Device")
VOLUME, MILLILITRE = Code("118565006", "SCT", "Volume"), Code("mL", "UCUM", "mL")
AXES = Code("103339001", "SCT", "Long axis"), Code("103340004", "SCT", "Short axis")
MILLIMETRE = Code("mm", "UCUM", "mm")

Diameters = Sequence[tuple[float, Sequence[Sequence[float]]]]
"""The long one and the short one, each as its length and its two ends in RAS."""


def report_of(
    seg: Dataset,
    segment_ml: Sequence[float],
    region_ml: Mapping[str, tuple[Tissues, float]],
    foci: Sequence[Diameters],
    sources: Sources,
) -> Dataset:
    """It has a group of measurements for each segment of the SEG, each region and each focus."""
    first = sources.files[0]
    groups = [_of_segment(seg, each, ml, first) for each, ml in zip(seg.SegmentSequence, segment_ml, strict=True)]
    groups += [
        sr.MeasurementsAndQualitativeEvaluations(**_group(name, code_of(tissues), [_volume(ml)]))
        for name, (tissues, ml) in region_ml.items()
    ]
    groups += [
        sr.MeasurementsAndQualitativeEvaluations(**_group(f"focus {number}", CODES[ENHANCING], _axes(each, first)))
        for number, each in enumerate(foci, start=1)
    ]
    device = sr.DeviceObserverIdentifyingAttributes(
        generate_uid(entropy_srcs=[OUR_MODEL_NAME]), RESEARCH_ONLY, PRODUCT, OUR_MODEL_NAME
    )
    context = sr.ObservationContext(
        observer_device_context=sr.ObserverContext(sr.CodedConcept.from_code(DEVICE), device)
    )
    return sr.Comprehensive3DSR(
        evidence=[*sources.files, seg],
        content=sr.MeasurementReport(context, BRAIN_MRI, groups)[0],
        is_complete=True,
        specific_character_set=first.SpecificCharacterSet,
        **new_series(SERIES_NUMBER, "Tumour measurements"),
    )


def _group(name: str, finding: Any, measurements: list[sr.Measurement]) -> dict[str, Any]:
    return {
        "tracking_identifier": sr.TrackingIdentifier(highdicom.UID(), name),
        "finding_type": finding,
        "finding_sites": [sr.FindingSite(BRAIN)],
        "measurements": measurements,
    }


def _of_segment(seg: Dataset, segment: Dataset, ml: float, first: Dataset) -> Any:
    series = sr.SourceSeriesForSegmentation(first.SeriesInstanceUID)
    referred = sr.ReferencedSegment(seg.SOPClassUID, seg.SOPInstanceUID, segment.SegmentNumber, source_series=series)
    group = _group(segment.SegmentLabel, segment.SegmentedPropertyTypeCodeSequence[0], [_volume(ml)])
    return sr.VolumetricROIMeasurementsAndQualitativeEvaluations(referenced_segment=referred, **group)


def _volume(ml: float) -> sr.Measurement:
    return sr.Measurement(VOLUME, round(ml, 6), MILLILITRE)


def _axes(diameters: Diameters, first: Dataset) -> list[sr.Measurement]:
    def line(ends: Sequence[Sequence[float]]) -> sr.CoordinatesForMeasurement3D:
        points = np.array(ends) @ LPS_TO_RAS[:3, :3]
        return sr.CoordinatesForMeasurement3D("POLYLINE", points, first.FrameOfReferenceUID)

    return [
        sr.Measurement(axis, millimetres, MILLIMETRE, referenced_coordinates=[line(ends)])
        for axis, (millimetres, ends) in zip(AXES, diameters, strict=True)
    ]
