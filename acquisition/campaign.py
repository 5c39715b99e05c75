"""A campaign: a directory of append-only recordings, a journal, and results derived from them."""

from __future__ import annotations

import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

from filelock import FileLock, Timeout

from acquisition import stored_format
from acquisition.atomic import atomic_write, is_temporary, remove_leftovers, translate_write_errors
from acquisition.errors import RefusedError
from acquisition.journal import Journal, get_timestamp
from acquisition.recording import Recording
from acquisition.stored_format import JOURNAL_FILE, LOCK_FILE, MARKER_FILE, RECORDINGS_DIRECTORY
from acquisition.tdms.reader import RecordingReader
from acquisition.tdms.writer import append_outcome

PathInput = str | PathLike[str]

_WINDOWS_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


class Campaign:
    """An existing campaign. It holds only its path, so it can be pickled for another process."""

    def __init__(self, folder: PathInput) -> None:
        self.directory = Path(folder).absolute()
        self.journal = Journal(self.directory / JOURNAL_FILE)
        marker_path = self.directory / MARKER_FILE
        try:
            version = stored_format.decode_format_version(marker_path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            raise RefusedError(
                f"{folder} is not a campaign: it has no {MARKER_FILE}. `run` and `import` create one."
            ) from None
        except (ValueError, KeyError, TypeError):
            raise RefusedError(
                f"{marker_path} is damaged: it has no format version. Restore it from a backup, or "
                f'replace its content with {{"format": {stored_format.FORMAT}}}.'
            ) from None
        if version > stored_format.FORMAT:
            raise RefusedError(f"{folder} has format {version}, from a newer tirerig. Upgrade to open it.")

    @classmethod
    def open_or_create(cls, directory: PathInput) -> Campaign:
        """Open the campaign in `directory`. Create it if that is new, empty, or left by a failed creation."""
        check_campaign_directory(path := Path(directory))
        if _is_unused(path):
            with atomic_write(path / MARKER_FILE) as temporary:
                temporary.write_text(stored_format.encode_marker(get_timestamp()), encoding="utf-8")
        campaign = cls(path)
        campaign.ensure_subdirectory(RECORDINGS_DIRECTORY)
        return campaign

    @contextmanager
    def lock_for_writing(self) -> Iterator[None]:
        """Exclude other writers of recordings, and remove what killed ones left. Readers never wait."""
        try:
            lock = FileLock(self.directory / LOCK_FILE).acquire(timeout=0)
        except Timeout:
            raise RefusedError(
                f"A run or an import is writing to {self.directory}. Wait for it to end."
            ) from None
        with lock:
            shutil.rmtree(self.directory / stored_format.STAGING_DIRECTORY, ignore_errors=True)
            for directory in (self.directory, *self.directory.glob("*/")):
                remove_leftovers(directory)
            yield

    def declare_recordings(self, recordings: Sequence[Recording], *, durable: bool = True) -> None:
        """Enter `recordings` in the journal, all or none. A later entry amends one of the same name.

        A run's take is judged after its file is closed, so its outcome is appended to the file here. The
        entry then has the new size and checksum.
        """
        recordings = [
            append_outcome(self.get_recording_path(recording), recording, sync=durable)
            if recording.run and recording.has_outcome and recording.checksum
            else recording
            for recording in recordings
        ]
        fields = stored_format.encode_recordings_entry(recordings)
        self.journal.append(stored_format.RECORDINGS_KIND, durable=durable, **fields)

    def list_recordings(self) -> list[Recording]:
        """Return every recording, oldest first. An unclosed or truncated one has its readable length."""
        return [self.reconcile_with_file(recording) for recording in self.list_declared_recordings()]

    def list_declared_recordings(self) -> list[Recording]:
        """Return every recording as the journal last describes it, regardless of its file."""
        try:
            return stored_format.decode_declared_recordings(self.journal.read_entries())
        except (KeyError, TypeError, ValueError) as error:
            raise RefusedError(
                f"{self.journal.path} is damaged: an entry is invalid ({error!r}). Restore it from a backup."
            ) from error

    def list_imported_recordings(self) -> list[Recording]:
        """Return the declared recordings that are of no run. Without any, the journal is not parsed."""
        if not self.journal.path.exists() or stored_format.NO_RUN_BYTES not in self.journal.path.read_bytes():
            return []
        return [recording for recording in self.list_declared_recordings() if not recording.run]

    def list_recording_files(self) -> list[Path]:
        """Return the TDMS files in the recordings directory, whether or not the journal declares them."""
        return sorted((self.directory / RECORDINGS_DIRECTORY).glob("[!.]*.tdms"))

    def find_recording(self, name: str) -> Recording:
        for recording in self.list_declared_recordings():
            if recording.name == name:
                return self.reconcile_with_file(recording)
        raise RefusedError(
            f"{self.directory} has no recording {name!r}. `tirerig info` lists its recordings."
        )

    def get_recording_path(self, recording: Recording) -> Path:
        return self.directory / RECORDINGS_DIRECTORY / f"{make_file_stem(recording.name)}.tdms"

    def open_recording(self, recording: Recording) -> RecordingReader:
        return RecordingReader(self.get_recording_path(recording), recording, self.journal)

    def ensure_subdirectory(self, name: str) -> Path:
        """Return the subdirectory `name`, and create it if it does not exist."""
        directory = self.directory / name
        with translate_write_errors(directory):
            directory.mkdir(exist_ok=True)
        return directory

    def reconcile_with_file(self, recording: Recording) -> Recording:
        """Return a declared recording with the track lengths that its file has now."""
        path = self.get_recording_path(recording)
        if not path.exists():
            empty_tracks = tuple(replace(track, samples=0) for track in recording.tracks)
            return replace(recording, tracks=empty_tracks, interrupted=True)
        if recording.checksum and path.stat().st_size == recording.size_bytes:
            return recording
        with self.open_recording(recording) as reader:
            return reader.recover_lengths()


def is_campaign(directory: Path) -> bool:
    return (directory / MARKER_FILE).is_file()


def check_campaign_directory(directory: Path) -> None:
    """Refuse a `directory` in which no campaign can be opened or created. This writes nothing."""
    if not _is_unused(directory):
        if not is_campaign(directory):
            raise RefusedError(f"{directory} exists and is not a campaign. Name a new or empty directory.")
        Campaign(directory)


def make_file_stem(name: str) -> str:
    """Convert `name` to a file stem that Windows accepts and that contains no path separator."""
    stem = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).strip(" .")[:120] or "recording"
    return f"_{stem}" if _WINDOWS_DEVICE_NAME.fullmatch(stem) else stem


def make_unique_name(requested_name: str, existing_names: Collection[str]) -> str:
    """Return `requested_name`, numbered if its file would collide with another's on any file system."""
    stems = {make_file_stem(name).casefold() for name in existing_names}
    name, number = requested_name, 1
    while make_file_stem(name).casefold() in stems:
        number += 1
        name = f"{requested_name[:110]}_{number}"
    return name


def split_contiguous(recordings: Iterable[Recording]) -> list[list[Recording]]:
    """Group the recordings that have samples into sequences that are gapless on one run's sample clock."""
    sequences: list[list[Recording]] = []
    previous_end = None
    for recording in recordings:
        if not recording.duration_s:
            continue
        if recording.run and previous_end == (recording.run, recording.first_sample):
            sequences[-1].append(recording)
        else:
            sequences.append([recording])
        previous_end = (recording.run, recording.first_sample + recording.tracks[0].samples)
    return sequences


def _is_unused(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and all(map(_is_creation_leftover, path.iterdir())))


def _is_creation_leftover(path: Path) -> bool:
    if path.name == MARKER_FILE:
        return stored_format.is_truncated_marker(path.read_bytes())
    if path.name == RECORDINGS_DIRECTORY:
        return path.is_dir() and not any(path.iterdir())
    return path.name == LOCK_FILE or is_temporary(path)
