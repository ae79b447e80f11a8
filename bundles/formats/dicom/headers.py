"""What one DICOM file says about itself, in the same terms for classic and enhanced files."""

import hashlib
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import pydicom
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue

from bundles.core.protocol import Person, Protocol, seconds_of

OUR_MODEL_NAME = "swin-brats-bundles"
NO_AGENT = re.compile(r"(|no|non|none|n|0|-|na|n/a|nein|ohne|sans|unknown|no contrast|without.*)", re.IGNORECASE)
CLASSIC_FAMILIES = {"SE": "spin", "GR": "gradient"}
ENHANCED_FAMILIES = {"SPIN": "spin", "GRADIENT": "gradient"}
DIXON_IMAGES = ("FAT", "OUT_OF_PHASE", "IN_PHASE", "WATER")  # from the worst to the best

Vector = tuple[float, ...]
FrameKind = tuple[bool, int, int]
"""Tells apart the images that an enhanced file holds of one slice. The greatest is the one to read."""


@dataclass(frozen=True)
class SeriesHeader:
    """What the files of one series share."""

    person: Person
    study: str
    date: str
    uid: str
    number: int | None
    modality: str
    has_pixels: bool
    protocol: Protocol
    source_series: tuple[str, ...] = ()  # that a SEG or an RTSTRUCT was drawn on
    is_ours: bool = False


@dataclass(frozen=True, slots=True)
class Frames:
    """Where one file's images lie."""

    instance: str
    time: float | None  # seconds into the day
    normal: Vector | None
    depths: Vector  # of each image, along the normal
    side_mm: Vector  # of an image
    kinds: int  # of image that it holds of each slice, such as echoes


@contextmanager
def quietly() -> Iterator[None]:
    """Silences pydicom, which warns of every value that breaks the standard, as real files do, and quotes the value."""
    log, nothing = logging.getLogger("pydicom"), lambda record: False
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom|highdicom")
        log.addFilter(nothing)  # it logs each warning too
        try:
            yield
        finally:
            log.removeFilter(nothing)


def read_header(stream: IO[bytes]) -> tuple[SeriesHeader, Frames]:
    data = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
    person = Person(*(_text(data, name) for name in ("PatientID", "PatientName", "PatientBirthDate")))
    count = len(data.get("PerFrameFunctionalGroupsSequence") or []) if _text(data, "Modality") == "MR" else 0
    kinds = {frame_kind(data, index) for index in range(count)}
    echoes = [_number(group, "EffectiveEchoTime") or 0 for group in _groups(data, "MREchoSequence")] if count else []
    header = SeriesHeader(
        person=person,
        study=_text(data, "StudyInstanceUID"),
        date=_text(data, "StudyDate") or _text(data, "SeriesDate") or _text(data, "AcquisitionDate"),
        uid=_text(data, "SeriesInstanceUID"),
        number=None if (number := _number(data, "SeriesNumber")) is None else int(number),
        modality=_text(data, "Modality"),
        has_pixels="Rows" in data,
        protocol=_protocol(data, max(echoes, default=None)),
        source_series=source_series(data),
        is_ours=_text(data, "ManufacturerModelName") == OUR_MODEL_NAME,
    )
    return header, _frames(data, len(kinds) or 1)


def source_series(data: Dataset) -> tuple[str, ...]:
    """The UIDs of the series that a SEG or an RTSTRUCT refers to."""
    referred = list(data.get("ReferencedSeriesSequence") or [])
    for frame in data.get("ReferencedFrameOfReferenceSequence") or []:
        for study in frame.get("RTReferencedStudySequence") or []:
            referred += study.get("RTReferencedSeriesSequence") or []
    return tuple(_text(each, "SeriesInstanceUID") for each in referred)


def _protocol(data: Dataset, longest_echo: float | None) -> Protocol:
    timing, modifier = (_first(data, name) for name in ("MRTimingAndRelatedParametersSequence", "MRModifierSequence"))
    kinds = _values(data, "ScanningSequence")
    family = next((CLASSIC_FAMILIES[kind] for kind in kinds if kind in CLASSIC_FAMILIES), None)
    agent = _text(data, "ContrastBolusAgent")
    usage = _first(data, "ContrastBolusUsageSequence")
    return Protocol(
        description=re.sub(r"[\x00-\x1f]", " ", _text(data, "SeriesDescription") or _text(data, "ProtocolName")),
        image_type=tuple(str(word).upper() for word in _values(data, "ImageType")),
        body_part=_text(data, "BodyPartExamined"),
        family=family or ENHANCED_FAMILIES.get(_text(data, "EchoPulseSequence")),
        is_echo_planar="EP" in kinds or _text(data, "EchoPlanarPulseSequence") == "YES",
        is_diffusion=bool(_number(data, "DiffusionBValue")) or _text(data, "AcquisitionContrast") == "DIFFUSION",
        repetition_ms=_number(timing, "RepetitionTime") or _number(data, "RepetitionTime"),
        echo_ms=longest_echo or _number(data, "EchoTime"),
        inversion_ms=_number(modifier, "InversionTimes") or _number(data, "InversionTime") or None,
        has_agent=(
            not NO_AGENT.fullmatch(agent)
            or bool(_number(data, "ContrastBolusVolume"))
            or _text(usage, "ContrastBolusAgentAdministered") == "YES"
        ),
    )


def _frames(data: Dataset, kinds: int) -> Frames:
    cosines = _values(_first(data, "PlaneOrientationSequence") or data, "ImageOrientationPatient")
    spacing = _values(_first(data, "PixelMeasuresSequence") or data, "PixelSpacing")
    places = [_values(group, "ImagePositionPatient") for group in _groups(data, "PlanePositionSequence") or [data]]
    normal, depths = None, []
    if len(cosines) == 6 and all(len(place) == 3 for place in places):
        a, b, c, d, e, f = map(float, cosines)
        exact = (b * f - c * e, c * d - a * f, a * e - b * d)
        depths = [sum(float(each) * step for each, step in zip(place, exact, strict=True)) for place in places]
        normal = tuple(round(step, 2) + 0.0 for step in exact)
    sides = [float(step) * (_number(data, name) or 0) for step, name in zip(spacing, ("Rows", "Columns"), strict=False)]
    clock = _text(data, "AcquisitionTime") or _text(data, "AcquisitionDateTime")[8:] or _text(data, "SeriesTime")
    return Frames(_text(data, "SOPInstanceUID"), seconds_of(clock), normal, tuple(depths), tuple(sides), kinds)


def frame_values(data: Dataset, index: int, group: str, name: str) -> list[Any]:
    """A frame's own value of a tag, or else the one that an enhanced file's frames share, or else a classic file's."""
    places = [
        *(data.get("PerFrameFunctionalGroupsSequence") or [])[index : index + 1],
        *(data.get("SharedFunctionalGroupsSequence") or []),
    ]
    holders = [*(item for place in places for item in place.get(group) or []), data]
    return next((values for holder in holders if (values := _values(holder, name))), [])


def frame_kind(data: Dataset, index: int) -> FrameKind:
    """Ranks a frame: magnitude first, then by DIXON_IMAGES, then the last echo, which is the T2."""
    component, types = (
        frame_values(data, index, "MRImageFrameTypeSequence", name) for name in ("ComplexImageComponent", "FrameType")
    )
    echo_ms, *_ = frame_values(data, index, "MREchoSequence", "EffectiveEchoTime") or [0]
    dixon = next((place for place, name in enumerate(DIXON_IMAGES) if name in types), len(DIXON_IMAGES))
    return component in ([], ["MAGNITUDE"]), dixon, round(float(echo_ms))


def pixel_digest(stream: IO[bytes]) -> bytes:
    return hashlib.sha256(pydicom.dcmread(stream, force=True).get("PixelData") or b"").digest()


def _groups(data: Dataset, name: str) -> list[Dataset]:
    """An enhanced file's functional group of this name: the one that its frames share, or that of each."""
    for where in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        if found := [group[0] for frame in data.get(where) or [] if (group := frame.get(name))]:
            return found
    return []


def _first(data: Dataset, name: str) -> Dataset | None:
    return next(iter(_groups(data, name)), None)


def _values(data: Dataset | None, name: str) -> list[Any]:
    value = None if data is None else data.get(name)
    return [] if value is None or value == "" else list(value) if isinstance(value, MultiValue | list) else [value]


def _text(data: Dataset | None, name: str) -> str:
    return "\\".join(map(str, _values(data, name))).strip()


def _number(data: Dataset | None, name: str) -> float | None:
    try:
        return float(_values(data, name)[0])
    except (IndexError, ValueError):
        return None
