"""The rainflow matrix and the load spectrum as images.

They are drawn with Pillow, because importing matplotlib takes longer than counting an hour of strain.
"""

import math
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from acquisition.blocks import Floats
from estimation.fatigue.histogram import CycleHistogram

_SIZE, _LEFT, _TOP, _RIGHT, _BOTTOM = (860, 680), 120, 60, 700, 600  # pixels of the image and its plot area
_COLOUR_STOPS = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])
_MAX_TICK_COUNT = 7


class _Axis(NamedTuple):
    label: str
    low: float  # the limits of a logarithmic axis are decimal logarithms
    high: float
    is_logarithmic: bool = False

    def to_pixels(self, values: Floats, first: int, last: int) -> Floats:
        return np.interp(values, (self.low, self.high), (first, last))

    def list_ticks(self, first: int, last: int) -> list[tuple[float, str]]:
        """Return the pixel and the text of each multiple of 1, 2 or 5 times a power of ten."""
        min_step = max((self.high - self.low) / _MAX_TICK_COUNT, self.is_logarithmic)
        steps = 10.0 ** math.floor(math.log10(min_step)) * np.array([1, 2, 5, 10])
        step = steps[steps.searchsorted(min_step)]
        values = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        texts = [f"{10**value:g}" if self.is_logarithmic else f"{value:.9g}" for value in values]
        return list(zip(self.to_pixels(values, first, last).tolist(), texts, strict=True))


class _Chart:
    def __init__(self, title: str, x: _Axis, y: _Axis) -> None:
        matplotlib = find_spec("matplotlib")  # locates the font of the other plots without an import
        assert matplotlib and matplotlib.origin
        font_path = Path(matplotlib.origin).with_name("mpl-data") / "fonts/ttf/DejaVuSans.ttf"
        self.image = Image.new("RGB", _SIZE, "white")
        self.draw, self._font = ImageDraw.Draw(self.image), ImageFont.truetype(font_path, 15)
        title_font = self._font.font_variant(size=min(19, 1400 / len(title)))
        self.draw.text((_SIZE[0] / 2, _TOP / 2), title, "black", title_font, "mm")
        self.draw.text(((_LEFT + _RIGHT) / 2, _BOTTOM + 50), x.label, "black", self._font, "mm")
        for pixel, text in x.list_ticks(_LEFT, _RIGHT):
            self.draw.line((pixel, _TOP, pixel, _BOTTOM + 5), "lightgrey")
            self.draw.text((pixel, _BOTTOM + 10), text, "black", self._font, "ma")
        self.draw_vertical_axis(y, 10, (_LEFT, _RIGHT))

    def draw_vertical_axis(self, axis: _Axis, label_left: int, extent: Sequence[int]) -> None:
        for pixel, text in axis.list_ticks(_BOTTOM, _TOP):
            self.draw.line((extent[0] - 5, pixel, extent[1], pixel), "lightgrey")
            self.draw.text((extent[0] - 10, pixel), text, "black", self._font, "rm")
        self.draw.rectangle((extent[0] - 1, _TOP - 1, extent[1], _BOTTOM), outline="black")
        label = Image.new("L", (_BOTTOM - _TOP, 24))
        ImageDraw.Draw(label).text((label.width / 2, 12), axis.label, 255, self._font, "mm")
        self.image.paste("black", (label_left, _TOP), label.rotate(90, expand=True))

    def draw_cells(self, fractions: Floats, left: int, right: int) -> None:
        """Colour a grid of values from 0 to 1, with its first row at the bottom. NaN is transparent."""
        stops = np.linspace(0, 1, len(_COLOUR_STOPS))
        colours = [np.interp(np.nan_to_num(fractions), stops, component) for component in _COLOUR_STOPS.T]
        cells = Image.fromarray(np.dstack([*colours, 255 * np.isfinite(fractions)])[::-1].astype(np.uint8))
        cells = cells.resize((right - left, _BOTTOM - _TOP), Image.Resampling.NEAREST)
        self.image.paste(cells, (left, _TOP), cells)


def draw_charts(histogram: CycleHistogram, subject: str, unit: str) -> dict[str, Image.Image]:
    in_unit, classes = f" [{unit}]" if unit else "", histogram.classes
    limits = classes.offset, classes.offset + classes.count * classes.width
    matrix = _Chart(
        f"Rainflow matrix of {subject}", _Axis(f"To{in_unit}", *limits), _Axis(f"From{in_unit}", *limits)
    )
    colour = _Axis("Cycles", math.log10(0.5), math.log10(max(histogram.matrix.max(), 10)), True)
    logs = np.log10(np.where(histogram.matrix, histogram.matrix, np.nan))
    matrix.draw_cells(colour.to_pixels(logs, 0, 1), _LEFT, _RIGHT)
    matrix.draw_vertical_axis(colour, _RIGHT + 120, (_RIGHT + 90, _RIGHT + 110))
    matrix.draw_cells(np.linspace(0, 1, 256)[:, None], _RIGHT + 90, _RIGHT + 110)

    amplitudes, counts = histogram.compute_spectrum()
    x = _Axis("Cycles of at least this amplitude", -0.6, math.log10(2 * counts.max(initial=5)), True)
    y = _Axis(f"Amplitude{in_unit}", 0, 1.05 * amplitudes.max(initial=0) or 1)
    spectrum = _Chart(f"Load spectrum of {subject}", x, y)
    for right, top in zip(
        x.to_pixels(np.log10(counts), _LEFT, _RIGHT), y.to_pixels(amplitudes, _BOTTOM, _TOP), strict=True
    ):
        spectrum.draw.rectangle((_LEFT, top, right, _BOTTOM), "#1f77b4")
    return {"matrix": matrix.image, "spectrum": spectrum.image}
