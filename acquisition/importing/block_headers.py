"""Skips the headers that repeat within a text file's data, as above each block of an MTS export."""

from acquisition.errors import RefusedError
from acquisition.importing.header import Header, Row, strip_trailing_blanks
from acquisition.importing.layout import classify_cell


class BlockHeaderParser:
    """Blocks are joined only if each repeats the names and units of the first."""

    def __init__(self, header: Header, starts_with_value: bool) -> None:
        """Unless the data rows start with a value, a title cannot be told from them."""
        self.in_header = False
        self._expected_rows = header.defining_rows if starts_with_value else []
        self._missing_rows: list[Row] = []
        self._is_mts = any(key.startswith("mts793") for key in header.rows_by_key)
        self._keys = {key.partition(":")[0] for key in header.rows_by_key} - {""}

    def consume_header_row(self, row: Row, rows_before: int, line: int) -> bool:
        """Return whether `row` belongs to a repeated header."""
        if not self._expected_rows or not (row := strip_trailing_blanks(row)):
            return False
        is_expected = row in self._expected_rows
        may_be_title = self._is_mts or self._missing_rows or row[0].casefold().partition(":")[0] in self._keys
        if is_expected or (may_be_title and classify_cell(row[0]) == "text"):
            missing_rows = self._missing_rows if self.in_header else self._expected_rows
            self.in_header, self._missing_rows = True, [other for other in missing_rows if other != row]
            return True
        if self._missing_rows:
            raise RefusedError(
                f"the block that begins in line {line} is not headed {', '.join(self._missing_rows[0])} "
                "like the first. Split the file there."
            )
        self.in_header = False
        return False
