"""The cells of an .xlsx workbook, as text."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import timedelta
from itertools import chain, repeat
from typing import Any, BinaryIO

from acquisition.errors import RefusedError

MAX_UNPACKED_BYTES = 1 << 30
_STREAMED_BYTES = 4 << 20  # A larger workbook is streamed, which ignores merged cells.
Rows = Iterator[list[str]]


def read_sheets(file: BinaryIO) -> Iterator[Rows]:
    """Yield the rows of each visible sheet. Consume a sheet before requesting the next."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):
        try:
            size = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
            if size > MAX_UNPACKED_BYTES:
                raise RefusedError(f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB. Save it as CSV.")
            results = openpyxl.load_workbook(file, read_only=size > _STREAMED_BYTES, data_only=True)
            formulas = openpyxl.load_workbook(file, read_only=True)
        except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
            raise RefusedError(f"it is damaged, or is not an .xlsx workbook ({error}).") from error
        for sheet, formula_source in zip(results.worksheets, formulas.worksheets, strict=True):
            if sheet.sheet_state == "visible":
                yield _read_rows(sheet, formula_source)


def _read_rows(results: Any, formulas: Any) -> Rows:
    formulas.reset_dimensions()  # some programs state a smaller size than they write
    if hasattr(results, "merged_cells"):
        for merged in list(results.merged_cells.ranges):  # A cell merged across rows applies to each.
            results.unmerge_cells(merged.coord)
            for row in range(merged.min_row, merged.max_row):
                results.cell(row + 1, merged.min_col, merged.start_cell.value)
    else:
        results.reset_dimensions()
    formula_source = chain(formulas.iter_rows(values_only=True), repeat(()))
    for cells, sources in zip(results.iter_rows(), formula_source, strict=False):
        yield [_format_cell(*pair) for pair in zip(cells, chain(sources, repeat(None)), strict=False)]


def _format_cell(cell: Any, formula: object) -> str:
    if cell.value is None:  # A formula without a cached result must not be read as an empty cell.
        return str(formula) if formula is not None and cell.data_type == "n" else ""
    if isinstance(cell.value, float) and re.fullmatch(r"-?\d+\.\d{3}", str(cell.value)):
        return f"{cell.value}0"  # The trailing zero keeps 1.234 from being parsed as 1234.
    return f"{cell.value.total_seconds()} s" if isinstance(cell.value, timedelta) else str(cell.value)
