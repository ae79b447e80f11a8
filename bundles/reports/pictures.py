"""Still pictures of a case: its thumbnail, and a summary for slides."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import binary_erosion

from bundles.core.labels import OEDEMA, TISSUE_COLOURS, TISSUE_NAMES
from bundles.reports.views import OPACITY, PLANES, View
from bundles.results.maps import MAP_TITLES

PANEL, HEADING, THUMBNAIL = 320, 36, 128  # pixels
HEAT_COLOURS = colormaps["inferno"](np.arange(256), bytes=True)
HEAT_COLOURS[:, 3] = np.minimum(np.arange(256) * 1.6, 200)  # little heat lets the scan through
MOST_LESION_ROWS = 2
SUMMARY_MAPS = ("gradcam_wt", "uncertainty")

_TISSUE_TABLE = np.array(
    [(*TISSUE_COLOURS[n], int(OPACITY * 255)) if n else (0,) * 4 for n in TISSUE_NAMES], dtype=np.uint8
)


def encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def thumbnail(view: View, centre: list[int]) -> bytes:
    scan = next(iter(view.sequences.values()))
    shadow = view.prediction.any(axis=0)  # its outline shows lesions on other slices
    over = np.where(view.prediction[centre[0]], view.prediction[centre[0]], OEDEMA * (shadow & ~binary_erosion(shadow)))
    return encoded(_panel(scan[centre[0]][None], over[None], _TISSUE_TABLE, 0, 0, THUMBNAIL), "JPEG", quality=85)


def summary(view: View, centre: list[int], title: str, lesions: Sequence[tuple[list[int], float]]) -> bytes:
    """A row for each plane through `centre`, then the other `lesions`, each given by a voxel and its millilitres.

    The columns are the last and first sequence, then what lies over the first.
    """
    first, *_, last = view.sequences
    scan = view.sequences[first]
    columns: dict[str, tuple[np.ndarray, np.ndarray | None, np.ndarray]] = {
        name: (view.sequences[name], None, _TISSUE_TABLE) for name in (last, first)
    }
    columns["Prediction"] = scan, view.prediction, _TISSUE_TABLE
    if view.reference is not None:
        columns["Reference"] = scan, view.reference, _TISSUE_TABLE
    columns |= {MAP_TITLES[name]: (scan, view.maps[name], HEAT_COLOURS) for name in SUMMARY_MAPS if name in view.maps}

    others = lesions[1 : 1 + MOST_LESION_ROWS * len(columns)]
    rows = len(PLANES) + math.ceil(len(others) / len(columns))
    page = Image.new("RGB", (len(columns) * PANEL, rows * PANEL + 3 * HEADING))
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(18)
    draw.text((12, HEADING / 2), f"{title} in {len(lesions)} lesion(s)", font=font, anchor="lm")
    for column, (name, layers) in enumerate(columns.items()):
        left = column * PANEL
        draw.text((left + PANEL / 2, 1.5 * HEADING), name, font=font, anchor="mm")
        for axis, sides in enumerate(PLANES.values()):
            top = 2 * HEADING + axis * PANEL
            page.paste(_panel(*layers, axis, centre[axis], PANEL), (left, top))
            draw.rectangle((left, top, left + PANEL, top + PANEL), outline="#333")
            draw.text((left + 24, top + 4), sides[0], "silver", font)
            draw.text((left + PANEL - 38, top + 4), sides[1], "silver", font)
    for place, (voxel, millilitres) in enumerate(others):
        row, column = divmod(place, len(columns))
        left, top = column * PANEL, 2 * HEADING + (len(PLANES) + row) * PANEL
        page.paste(_panel(scan, view.prediction, _TISSUE_TABLE, 0, voxel[0], PANEL), (left, top))
        x, y = (PANEL / 2 + (voxel[n] + 0.5 - scan.shape[n] / 2) * PANEL / max(scan.shape) for n in (2, 1))
        draw.ellipse((left + x - 26, top + y - 26, left + x + 26, top + y + 26), outline="#00e6ac")
        draw.text((left + 8, top + 4), f"Lesion {place + 2}: {millilitres:.1f} ml", "#00e6ac", font)
    for place, (tissue, colour) in enumerate(TISSUE_COLOURS.items()):
        left, middle = 12 + 150 * place, page.height - HEADING / 2
        draw.rectangle((left, middle - 8, left + 16, middle + 8), colour)
        draw.text((left + 24, middle), TISSUE_NAMES[tissue], font=font, anchor="lm")
    return encoded(page, "PNG", compress_level=3)


def _panel(
    scan: np.ndarray, over: np.ndarray | None, colours: np.ndarray, axis: int, index: int, side: int
) -> Image.Image:
    grey = Image.fromarray(scan.take(index, axis))
    size = (round(grey.width * side / max(scan.shape)), round(grey.height * side / max(scan.shape)))
    picture = grey.resize(size, Image.Resampling.BICUBIC).convert("RGBA")
    if over is not None:
        picture.alpha_composite(Image.fromarray(colours[over.take(index, axis)]).resize(size, Image.Resampling.NEAREST))
    panel = Image.new("RGB", (side, side))
    panel.paste(picture, ((side - size[0]) // 2, (side - size[1]) // 2))
    return panel
