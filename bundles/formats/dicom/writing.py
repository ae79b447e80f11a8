"""What the SEG, the RTSTRUCT and the report share: who made them, that they are for research, and how they fail."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import highdicom
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code

from bundles.core.errors import Refusal, about
from bundles.formats.dicom.headers import OUR_MODEL_NAME, quietly
from bundles.formats.dicom.series import DicomSeries
from bundles.formats.stamp import PRODUCT
from bundles.labels.tissues import CAVITY, ENHANCING, NECROSIS, OEDEMA, WHOLE, Tissues, name_of
from bundles.version import __version__

RESEARCH_ONLY = "For research only. Not a medical device"
CODES = {
    NECROSIS: Code("6574001", "SCT", "Necrosis"),
    OEDEMA: Code("79654002", "SCT", "Edema"),
    ENHANCING: Code("C113842", "NCIt", "Enhancing Lesion"),
    CAVITY: Code("2483006", "SCT", "Cavity"),
}
TUMOUR_CODE, OTHER_CODE = Code("108369006", "SCT", "Neoplasm"), Code("52988006", "SCT", "Lesion")
BRAIN = Code("12738006", "SCT", "Brain")


def code_of(tissues: Tissues) -> Code:
    return CODES.get(name_of(tissues), TUMOUR_CODE if tissues <= WHOLE else OTHER_CODE)


def new_series(number: int, title: str) -> dict[str, Any]:
    """highdicom's arguments for an object of ours that is a series of its own."""
    return {
        "series_instance_uid": highdicom.UID(),
        "series_number": number,
        "series_description": f"{title} (research)",
        "sop_instance_uid": highdicom.UID(),
        "instance_number": 1,
        "manufacturer": PRODUCT,
        "manufacturer_model_name": OUR_MODEL_NAME,
        "software_versions": __version__,
        "device_serial_number": "0",
    }


@contextmanager
def building_on(series: DicomSeries) -> Iterator[None]:
    """Turns an error inside into a refusal that quotes nothing, as highdicom's may quote the header."""
    with quietly(), about(f"the headers of {series} do not allow one"):
        try:
            yield
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise Refusal(type(error).__name__) from None


def encoded(dataset: Dataset) -> bytes:
    buffer = io.BytesIO()
    dataset.save_as(buffer)
    return buffer.getvalue()
