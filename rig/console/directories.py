"""Resolves the names that the page sends into paths. No other module of the console does."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from acquisition.campaign import Campaign, is_campaign, make_file_stem
from acquisition.errors import RefusedError
from acquisition.recording import Recording

MODEL_SUFFIX = ".model"
REPORT_FILE = "report.html"
_EXPORT_DIRECTORY = "exports"
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")


def resolve_entry(directory: Path, name: str) -> Path:
    """Return `directory / name`. Refuse a path, a hidden name, and a link that leads out of `directory`."""
    if name != make_file_stem(name):
        raise RefusedError(
            f'{name!r} cannot be a name. Leave out < > : " / \\ | ? * and any dot or space at either end.'
        )
    if not is_within(directory, directory / name):
        raise RefusedError(
            f"{name} is a link that leads out of {directory}, so the console does not open it."
        )
    return directory / name


def resolve_relative_path(directory: Path, relative_path: str) -> Path:
    """Apply `resolve_entry` to each part of a path with forward slashes."""
    for name in relative_path.split("/"):
        directory = resolve_entry(directory, name)
    return directory


def list_entries(directory: Path, pattern: str) -> list[Path]:
    """Return the existing entries that `resolve_entry` accepts, the most recently modified first."""
    modification_times = {}
    for path in directory.glob(pattern):
        with suppress(RefusedError, OSError):  # One dangling link must not hide the other entries.
            modification_times[path] = resolve_entry(directory, path.name).stat().st_mtime
    return sorted(modification_times, key=modification_times.__getitem__, reverse=True)


def is_within(directory: Path, path: Path) -> bool:
    try:
        return directory.resolve() in path.resolve().parents
    except RuntimeError:  # Python 3.11 raises this for a loop of links.
        return False


@lru_cache(2)
def _read_declared_recordings(campaign: Path, journal_revision: object) -> list[Recording]:
    return Campaign(campaign).list_declared_recordings()


class DataDirectory:
    """The directory that holds campaigns, models, tables for protocols, and exports."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()

    def list_campaigns(self) -> list[str]:
        return [path.name for path in list_entries(self.path, "*") if is_campaign(path)]

    def open_campaign(self, name: str) -> Campaign:
        return Campaign(resolve_entry(self.path, name))

    def list_recordings(self, name: str) -> list[Recording]:
        """As `Campaign.list_recordings`, but an unchanged journal is not parsed again for each key press."""
        campaign = self.open_campaign(name)
        status = campaign.journal.path.stat() if campaign.journal.path.exists() else None
        revision = status and (status.st_size, status.st_mtime_ns)
        return list(
            map(campaign.reconcile_with_file, _read_declared_recordings(campaign.directory, revision))
        )

    def list_model_paths(self) -> list[Path]:
        return list_entries(self.path, f"*{MODEL_SUFFIX}")

    def get_model_path(self, name: str) -> Path:
        return resolve_entry(self.path, name + MODEL_SUFFIX)

    def get_export_path(self, name: str) -> Path:
        return resolve_entry(resolve_entry(self.path, _EXPORT_DIRECTORY), name)

    def list_tables(self) -> list[str]:
        """Return the files that a protocol's parameter may name."""
        return [path.name for path in list_entries(self.path, "*") if path.suffix.lower() in _TABLE_SUFFIXES]
