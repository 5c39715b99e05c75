"""Reads corrections from a table that was typed, or edited from the output of `tirerig label --csv`."""

from collections import defaultdict
from functools import cache

from acquisition.errors import RefusedError
from acquisition.tables.csv_writer import escape_formula
from acquisition.tables.reader import Row, Table, read_table
from labeling.changes import Action, Change
from labeling.labels import Labels

_ACTIONS: dict[str, Action] = {
    "accept": "accept",
    "accepted": "accept",
    "reject": "reject",
    "rejected": "reject",
    "move": "move",
    "moved": "move",
}


def read_corrections(path: str) -> Table:
    aliases = {"new_sample": "to", "move_to": "to", "to_sample": "to"}
    table = read_table(path, ["recording", "sample"], ["action", "accepted", "to", "author"], aliases)
    if not {"action", "accepted"} & set(table.columns):
        raise RefusedError(f"{path} needs a column `action` (accept, reject or move) or `accepted` (1 or 0).")
    return table


def parse_changes(table: Table, labels: Labels, author: str) -> list[Change]:
    """Return the table's changes. A row without an action counts only if `accepted` differs."""
    names = {escape_formula(name): name for name in labels.sources} | {name: name for name in labels.sources}
    labels_of = cache(labels.require_recording)
    changes = []
    verdicts: defaultdict[tuple[str, int], set[Action]] = defaultdict(set)
    for row in table.rows:
        sample, action = round(row.get_number("sample")), _parse_action(row)
        to = round(row.get_number("to")) if action == "move" else None
        try:
            recording = labels_of(names.get(row.get_text("recording"), row.get_text("recording")))
            if not row.has_value("action") and recording.accepted[recording.find_rows([sample])[0]] == (
                action == "accept"
            ):
                continue
            change = recording.change(action, [sample], row.get_text("author") or author, to)
        except RefusedError as error:
            raise row.make_error(str(error)) from None
        verdicts[change.recording, change.samples[0]].add(action)
        if verdicts[change.recording, change.samples[0]] >= {"accept", "reject"}:
            raise row.make_error(f"the contact at {sample} is both accepted and rejected in this table.")
        changes.append(change)
    return changes


def _parse_action(row: Row) -> Action:
    if not row.has_value("action") and "accepted" in row.table.columns:
        return "accept" if row.get_boolean("accepted") else "reject"
    if (action := _ACTIONS.get(row.get_text("action").casefold())) is None:
        raise row.make_error(f"the action is {row.get_text('action')!r}. Write accept, reject or move.")
    return action
