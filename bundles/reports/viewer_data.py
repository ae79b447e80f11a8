"""The script that brings one case to the report's viewer.

A page opened from disk may load scripts, but may neither fetch files nor read the pixels of image files.
So each volume is a sheet of axial slices, as a data URL inside a script.
"""

import base64
import json
from itertools import count
from typing import Any

import numpy as np
from einops import rearrange
from PIL import Image

from bundles.reports.pictures import encoded
from bundles.reports.views import View
from bundles.results.maps import MAP_TITLES

MAX_BYTES = 1_400_000  # with its pictures, a case then takes up to about 2 MB
QUALITIES = (80, 70, 60, 50)  # of JPEG, tried in turn before every second voxel is left out
SHEET_COLUMNS = 12


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind.lower()};base64,{base64.b64encode(content).decode()}"


def viewer_script(case: str, view: View, centre: list[int]) -> bytes:
    scripts = (_script(case, view, centre, step, quality) for step in count(1) for quality in QUALITIES)
    return next(script for script in scripts if len(script) <= MAX_BYTES)


def _script(case: str, view: View, centre: list[int], step: int, quality: int) -> bytes:
    masks = {"prediction": view.prediction, "reference": view.reference, "brain": view.brain}
    content = {
        "case": case,
        "shape": view.prediction.shape,
        "centre": centre,
        "sequences": {name: _sheet(image, step, "JPEG", quality=quality) for name, image in view.sequences.items()},
        "masks": {name: _sheet(tissues, step, "PNG") for name, tissues in masks.items() if tissues is not None},
        "maps": {MAP_TITLES[name]: _sheet(heat, 2 * step, "JPEG", quality=quality) for name, heat in view.maps.items()},
    }
    return f"receiveCase({json.dumps(content)});\n".encode()


def _sheet(volume: np.ndarray, step: int, kind: str, **options: Any) -> dict[str, Any]:
    kept = volume[::step, ::step, ::step]
    slices = np.pad(kept, [(0, -len(kept) % SHEET_COLUMNS), (0, 0), (0, 0)])
    sheet = Image.fromarray(rearrange(slices, "(row column) y x -> (row y) (column x)", column=SHEET_COLUMNS))
    return {"url": data_url(encoded(sheet, kind, optimize=True, **options), kind), "shape": kept.shape, "step": step}
