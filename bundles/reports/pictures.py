"""Still pictures of a case: its thumbnail, and a summary for slides."""

import io
from typing import Any

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageFont

from bundles.core.labels import TISSUE_COLOURS, TISSUE_NAMES
from bundles.reports.views import OPACITY, PLANES, View
from bundles.results.maps import MAP_TITLES

PANEL, HEADING, THUMBNAIL = 320, 36, 128  # pixels
HEAT_COLOURS = colormaps["inferno"](np.arange(256), bytes=True)
HEAT_COLOURS[:, 3] = np.minimum(np.arange(256) * 1.6, 200)  # little heat lets the scan through
SUMMARY_MAPS = ("gradcam_wt", "uncertainty")

_TISSUE_TABLE = np.array([(*TISSUE_COLOURS[n], OPACITY * 255) if n else (0,) * 4 for n in TISSUE_NAMES]).astype(
    np.uint8
)


def encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def thumbnail(view: View, centre: list[int]) -> bytes:
    scan = next(iter(view.sequences.values()))
    return encoded(_panel(scan, view.prediction, _TISSUE_TABLE, 0, centre[0], THUMBNAIL), "JPEG", quality=85)


def summary(view: View, centre: list[int], title: str) -> bytes:
    """A row for each plane. The columns are the first and last sequence, then what lies over the first."""
    first, *_, last = view.sequences
    scan = view.sequences[first]
    columns: dict[str, tuple[np.ndarray, np.ndarray | None, np.ndarray]] = {
        name: (view.sequences[name], None, _TISSUE_TABLE) for name in (last, first)
    }
    columns["Prediction"] = scan, view.prediction, _TISSUE_TABLE
    if view.reference is not None:
        columns["Reference"] = scan, view.reference, _TISSUE_TABLE
    columns |= {MAP_TITLES[name]: (scan, view.maps[name], HEAT_COLOURS) for name in SUMMARY_MAPS if name in view.maps}

    page = Image.new("RGB", (len(columns) * PANEL, len(PLANES) * PANEL + 3 * HEADING))
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(18)
    draw.text((12, HEADING / 2), title, font=font, anchor="lm")
    for column, (name, layers) in enumerate(columns.items()):
        left = column * PANEL
        draw.text((left + PANEL / 2, 1.5 * HEADING), name, font=font, anchor="mm")
        for axis, sides in enumerate(PLANES.values()):
            top = 2 * HEADING + axis * PANEL
            page.paste(_panel(*layers, axis, centre[axis], PANEL), (left, top))
            draw.rectangle((left, top, left + PANEL, top + PANEL), outline="#333")
            draw.text((left + 24, top + 4), sides[0], "silver", font)
            draw.text((left + PANEL - 38, top + 4), sides[1], "silver", font)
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
