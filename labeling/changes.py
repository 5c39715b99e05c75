"""A reviewer's changes to labels."""

from typing import Literal, NamedTuple

Action = Literal["accept", "reject", "move"]


class Change(NamedTuple):
    """One action on contacts of a recording, each identified by the sample at which the finder placed it."""

    recording: str
    channel: str
    action: Action
    samples: tuple[int, ...]
    author: str
    to: int | None = None  # the new centre of a moved contact
    overrules: tuple[int, ...] = ()  # those of `samples` on which the labeler's verdict was the opposite


class Correction(NamedTuple):
    """Changes that were made in one step, and that one undo reverts."""

    id: str
    time: str
    changes: tuple[Change, ...]
    source: str = ""  # the name of the table that they were read from
