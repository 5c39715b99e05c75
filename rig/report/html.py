"""The template environment of the HTML pages, with the filters that embed and link files."""

import base64
import csv
import io
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

import jinja2
from matplotlib.figure import Figure

from acquisition import VERSION
from acquisition.atomic import atomic_write
from acquisition.campaign import PathInput
from acquisition.errors import RefusedError
from acquisition.journal import get_timestamp
from acquisition.output_paths import check_output_path
from rig.report import formatting, model_card, take_states
from rig.report.drive_table import tabulate_drives

_MAX_WIDTH_PX = 1500


def check_page_path(path: Path, inputs: Iterable[PathInput]) -> None:
    check_output_path(path, "--out", inputs)
    if path.is_dir() or (path.exists() and path.suffix.lower() not in (".html", ".htm")):
        raise RefusedError(
            f"--out: {path} exists and is not an HTML file, so it is not replaced. Name another file."
        )


def write_page(template_name: str, page_path: Path, **context: object) -> None:
    """Write the page in chunks, with its values escaped and its links relative to `page_path`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rig.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "clock": partial(formatting.format_clock, decimals=1),
        "date": formatting.format_date,
        "label": formatting.format_label,
        "header": formatting.format_header,
        "parameter": formatting.format_parameter,
        "result": formatting.format_result,
        "score": formatting.format_score,
        "scores": model_card.list_scores,
        "card_ranges": model_card.list_card_ranges,
        "card_details": model_card.list_card_details,
        "take_total": take_states.format_take_total,
        "drive_table": tabulate_drives,
        "describe_result": formatting.describe_result,
        "png": _encode_png,
        "table": _read_table,
        "url": partial(_make_url, page_path),
    }
    environment.globals |= {
        "format_number": formatting.format_number,
        "software": f"tirerig {VERSION}",
        "written": get_timestamp(),
    }
    with atomic_write(page_path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.writelines(environment.get_template(template_name).generate(context))


def _encode_png(image: Figure | Path) -> str:
    if isinstance(image, Path):
        content = image.read_bytes()
    else:
        image.savefig(
            buffer := io.BytesIO(), format="png", dpi=min(130, _MAX_WIDTH_PX / image.get_figwidth())
        )
        content = buffer.getvalue()
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"


def _make_url(page_path: Path, target: Path) -> str:
    try:
        return quote(Path(os.path.relpath(target, page_path.absolute().parent)).as_posix())
    except ValueError:  # They are on different Windows drives.
        return target.absolute().as_uri()


def _read_table(path: Path) -> list[tuple[str, ...]]:
    """Return a CSV file's rows for display. A first column without a unit holds names, and stays as it is."""
    with path.open(encoding="utf-8", newline="") as file:
        columns: list[list[str]] = []
        for key, *cells in zip(*csv.reader(file), strict=True):
            label = formatting.format_score_name(key)
            if columns or label.endswith("]"):
                with suppress(ValueError):  # A column of text.
                    numbers = [float(cell or "nan") for cell in cells]
                    label, values = formatting.convert_labeled_values(key, numbers)
                    cells = list(map(formatting.format_score, values))
            columns.append([label, *cells])
    return list(zip(*columns, strict=True))
