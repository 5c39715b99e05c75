"""The append-only journal of reviewers' corrections, in which an undone one stays on record."""

from collections.abc import Sequence
from uuid import uuid4

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.journal import Journal
from labeling import stored_format
from labeling.changes import Change, Correction


class Corrections:
    def __init__(self, campaign: Campaign) -> None:
        self._journal = Journal(campaign.directory / stored_format.CORRECTIONS_FILE)

    def add(self, changes: Sequence[Change], source: str = "") -> Correction:
        """Record `changes` as one step. They remain in force when the labels are recomputed."""
        changes = [change._replace(author=_check_author(change.author)) for change in changes]
        fields = stored_format.encode_correction(uuid4().hex, source, changes)
        return stored_format.CORRECTION.decode(self._journal.append(stored_format.CORRECTION_KIND, **fields))

    def undo(self, author: str) -> Correction:
        """Revert the latest active correction, and return it."""
        if not (active := self.list_active()):
            raise RefusedError("There is no correction to undo.")
        fields = stored_format.encode_undo(active[-1].id, _check_author(author))
        self._journal.append(stored_format.UNDO_KIND, **fields)
        return active[-1]

    def list_active(self) -> list[Correction]:
        """Return the corrections that have not been undone, oldest first."""
        undone = set(map(stored_format.decode_undo, self._journal.read_entries(stored_format.UNDO_KIND)))
        entries = self._journal.read_entries(stored_format.CORRECTION_KIND)
        corrections = map(stored_format.CORRECTION.decode, entries)
        return [correction for correction in corrections if correction.id not in undone]


def _check_author(author: str) -> str:
    if not author.strip():
        raise RefusedError("--author is empty, but a correction needs the name of who made it.")
    return author.strip()
