"""One line of the doctor's result."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

Result = Literal["ok", "warning", "FAILED"]
Problems = Iterator[tuple[Result, str]]


class Finding(NamedTuple):
    result: Result
    part: str
    text: str
