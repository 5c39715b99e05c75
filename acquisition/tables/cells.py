"""Parses the text, headers and numbers of table cells."""

import re
import unicodedata
from collections.abc import Iterable

from acquisition import units
from acquisition.errors import RefusedError

SEPARATORS = ("\t", ";", ",", "|")
MISSING = frozenset({"", "-", "--", "nan", "-nan", "na", "n/a", "#n/a", "#nv", "null", "none"})

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "gb18030"]
_NUMBER = re.compile(r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|inf|infinity)", re.I | re.A)
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([ ',.])\d{3}(?:\2\d{3})*)(?!\2)([.,]\d+)?", re.A)
_AMBIGUOUS_NUMBER = re.compile(
    r"[-+]?[1-9]\d{0,2}([.,])\d{3}"
)  # 1,234 or 1.234: decimal or thousands separator.
_HEADER = re.compile(r"(.*?)\s*(?:\[([^\[\]]*)\]|\(([^()]*)\)|\s/\s(\S+))")
_SUMMARY = re.compile(r"(?:(?:grand )?totals?|sum|summe|gesamt|mean|average):?", re.I)
_TYPOGRAPHY = str.maketrans("−–’（）［］", "--'()[]")


def detect_encoding(head: bytes) -> str:
    """Return the encoding of a text file that begins with `head`."""
    if head.isascii():  # Importing chardet takes a tenth of a small import's time.
        return "utf-8"
    import chardet

    # Rows of ASCII digits are the same in each encoding, and would outweigh the few letters that differ.
    sample = b"\n".join(line for line in head.splitlines() if not line.isascii())
    if encoding := chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]:
        return encoding
    raise RefusedError("it is a binary file, not text.")


def normalize_text(cell: str) -> str:
    """Strip `cell` of padding and of the apostrophe that escapes a formula."""
    cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip().strip("\ufeff\x1a\0")
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell


def split_name_and_unit(header: str) -> tuple[str, str]:
    """Split `load [kgf]`, `load (kgf)` or `load / kgf` into name and unit, but not `load (left)`."""
    parts = _HEADER.fullmatch(header.translate(_TYPOGRAPHY))
    if parts and parts[2] is not None:
        return parts[1], parts[2].strip()
    if parts and units.is_common_unit(unit := parts[3] or parts[4] or ""):
        return parts[1], unit.strip()
    return header, ""


def to_ascii_number(cell: str) -> str:
    """Replace typographic signs and digits in `cell` with ASCII ones."""
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).translate(_TYPOGRAPHY)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(to_ascii_number(cell)) or _GROUPED.fullmatch(to_ascii_number(cell)))


def is_spreadsheet_error(cell: str) -> bool:
    """Return whether `cell` is a spreadsheet's error value, such as #DIV/0!."""
    return bool(re.fullmatch(r"#[A-Z/0]+[!?]|#{3,}", cell))


def is_summary_row(row: Iterable[str]) -> bool:
    """Return whether `row` begins with a word such as Total or Mean."""
    return bool(_SUMMARY.fullmatch(next(filter(None, row), "")))


def detect_decimal_mark(cells: Iterable[str], separator: str) -> str:
    """Return the decimal mark of most unambiguous `cells`; on a tie, a comma if `separator` is `;`."""
    votes = {".": 0, ",": 0}
    for cell in map(to_ascii_number, cells):
        if _NUMBER.fullmatch(cell) and not _AMBIGUOUS_NUMBER.fullmatch(cell):
            votes["."] += "." in cell
            votes[","] += "," in cell
        elif (grouped := _GROUPED.fullmatch(cell)) and grouped[3]:
            votes[grouped[3][0]] += 1
    return "," if (votes[","], separator == ";") > (votes["."], False) else "."


def has_thousands_separator(cell: str, decimal: str) -> bool:
    """Return whether `cell` unambiguously groups its digits with the mark that is not `decimal`."""
    grouped = _GROUPED.fullmatch(to_ascii_number(cell))
    return bool(
        grouped and grouped[2] in ",." and grouped[2] != decimal and not _NUMBER.fullmatch(grouped[0])
    )


def parse_number(cell: str, decimal: str, *, is_decimal_certain: bool = False) -> float:
    """Parse `cell`, or raise ValueError if it is invalid or ambiguous.

    With `is_decimal_certain`, a mark other than `decimal` in `1,234` or `1.234` separates thousands.
    """
    text = to_ascii_number(cell)
    if (ambiguous := _AMBIGUOUS_NUMBER.fullmatch(text)) and ambiguous[1] != decimal:
        if is_decimal_certain:
            return float(text.replace(ambiguous[1], ""))
        raise ValueError(
            f"the {ambiguous[1]!r} in {cell!r} could mark decimals or thousands. "
            f"Write {text.replace(ambiguous[1], '')} or {text.replace(ambiguous[1], decimal)}"
        )
    if _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    if grouped := _GROUPED.fullmatch(text):
        return float(grouped[1].replace(grouped[2], "") + (grouped[3] or "").replace(",", "."))
    raise ValueError(f"{cell[:40]!r} is not a number")
