"""Checks that a campaign's files match its journal, in both directions."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from acquisition.campaign import Campaign, PathInput
from acquisition.errors import FailedError
from acquisition.parallel import parallel_map
from acquisition.progress import Progress, ignore_progress
from acquisition.recording import Recording
from acquisition.tdms.writer import compute_checksum
from rig.control import history

Condition = Literal["ok", "changed", "missing", "unclosed", "not in the journal"]


class Finding(NamedTuple):
    file: str  # Relative to the campaign.
    condition: Condition  # An unclosed file has no checksum: its run is in progress or was interrupted.


def verify(campaign: PathInput, *, progress: Progress = ignore_progress) -> list[Finding]:
    """Compare every recording and every run's file with its SHA-256, and find files without an entry."""
    store = Campaign(campaign)
    # List the files first: a run in progress writes an entry before it creates the recording.
    existing_paths = {*store.list_recording_files(), *store.directory.glob("runs/*/protocol.py")}
    checksums = {
        store.get_recording_path(recording): recording.checksum
        for recording in store.list_declared_recordings()
    }
    take_paths = set()
    for run in history.runs(store):
        checksums |= {run.directory / name: checksum for name, checksum in run.checksums.items()}
        if run.outcome:
            take_names = [take.recording for take in run.takes if take.recording]
            take_paths |= {store.get_recording_path(Recording(name, ())) for name in take_names}

    paths = list(checksums)
    compared = parallel_map(_compare_checksum, list(checksums.items()), "Verifying", progress)
    conditions: dict[Path, Condition] = dict(zip(paths, compared, strict=True))
    for path in sorted((existing_paths | take_paths) - checksums.keys()):
        conditions[path] = "not in the journal" if path in existing_paths else "missing"
    if store.journal.is_corrupt():
        conditions[store.journal.path] = "changed"
    return [
        Finding(path.relative_to(store.directory).as_posix(), found) for path, found in conditions.items()
    ]


def summarize_findings(findings: Sequence[Finding]) -> str:
    """Return how many files match their checksums, and what an unclosed file means if there is one."""
    counts = Counter(finding.condition for finding in findings)
    summary = f"{counts['ok']} of {len(findings)} files match their checksums."
    if counts["unclosed"]:
        summary += "\nAn unclosed file has no checksum: its run was interrupted, or is in progress."
    return summary


def check_findings(findings: Sequence[Finding]) -> None:
    """Raise FailedError, with the remedy, if a file is changed, missing or not in the journal."""
    counts, problems = Counter(finding.condition for finding in findings), []
    if damaged_count := counts["changed"] + counts["missing"]:
        problems.append(f"{damaged_count} of the files are changed or missing. Restore them from a backup.")
    if orphan_count := counts["not in the journal"]:
        problems.append(
            f"{orphan_count} of the files are not in the journal. If an import was interrupted, repeat it; "
            "otherwise restore journal.jsonl from a backup."
        )
    if problems:
        raise FailedError(" ".join(problems))


def _compare_checksum(expected: tuple[Path, str]) -> Condition:
    path, checksum = expected
    if not path.exists():
        return "missing"
    if not checksum:
        return "unclosed"
    try:
        return "ok" if compute_checksum(path) == checksum else "changed"
    except OSError as error:
        raise FailedError(f"{path} cannot be read: {error.strerror}.") from error
