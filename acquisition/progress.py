"""The progress callback of long jobs. A callback cancels the job by raising."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the stage's name, the number of completed steps and the total number."""


def ignore_progress(stage: str, done_count: int, total_count: int) -> None:
    """The default callback, which does nothing."""
