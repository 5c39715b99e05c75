"""Finds the files that a killed import moved into a campaign but did not enter in the journal."""

import contextlib
import hashlib
import struct
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from nptdms import TdmsFile

from acquisition import stored_format
from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.importing import tracks
from acquisition.importing.formats import open_source
from acquisition.importing.requests import ImportRequest
from acquisition.importing.source import ReadOptions, read_chunks
from acquisition.recording import Recording


class OrphanIndex:
    """An orphan is replaced only by a file with the same samples, since it may be the only copy of them."""

    def __init__(self, campaign: Campaign, declared: Sequence[Recording], scratch_directory: Path) -> None:
        self._scratch_directory = scratch_directory
        self._by_source: defaultdict[tuple[object, object], dict[str, Path]] = defaultdict(dict)
        declared_paths = set(map(campaign.get_recording_path, declared))
        for path in campaign.list_recording_files():
            recording = None if path in declared_paths else _read_description(path)
            if recording and campaign.get_recording_path(recording) == path:
                details = recording.details
                source = (details.get(stored_format.SOURCE_FILE), details.get(stored_format.SOURCE_BYTES))
                self._by_source[source][recording.name] = path

    def claim_name(self, request: ImportRequest) -> str:
        """Return the name of an unclaimed orphan that holds the samples of `request`, or ""."""
        if candidates := self._by_source.get((request.path.name, request.path.stat().st_size)):
            expected = _hash_samples(
                request.path, ReadOptions(request.rate_hz, request.decimal, self._scratch_directory)
            )
            for name, path in candidates.items():
                with contextlib.suppress(RefusedError):
                    if _hash_samples(path, ReadOptions()) == expected:
                        del candidates[name]
                        return name
        return ""


def _read_description(path: Path) -> Recording | None:
    try:
        with path.open("rb") as file:
            return stored_format.decode_root_properties(TdmsFile.read_metadata(file).properties)
    except (OSError, ValueError, KeyError, TypeError, struct.error):
        return None


def _hash_samples(path: Path, options: ReadOptions) -> bytes:
    digest = hashlib.sha256()
    with open_source(path, options) as source:
        for track, columns in tracks.arrange_tracks(source, options.rate_hz):
            for chunk in (chunk for name in track.names for chunk in read_chunks(columns[name])):
                digest.update(np.ascontiguousarray(chunk, np.float64).data)
    return digest.digest()
