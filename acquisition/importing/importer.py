"""Adds files to a campaign as one transaction, which can be repeated to complete a killed one."""

import hashlib
import shutil
import tempfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from acquisition import stored_format
from acquisition.atomic import replace_file, translate_write_errors
from acquisition.blocks import Conditions
from acquisition.campaign import Campaign, PathInput, is_campaign, make_file_stem, make_unique_name
from acquisition.errors import RefusedError
from acquisition.importing import tracks
from acquisition.importing.formats import check_file, open_source
from acquisition.importing.orphans import OrphanIndex
from acquisition.importing.requests import ImportRequest
from acquisition.importing.source import ReadOptions
from acquisition.parallel import parallel_map
from acquisition.progress import Progress, ignore_progress
from acquisition.recording import Recording
from acquisition.stored_format import FINGERPRINT, NOTES, SOURCE_BYTES, SOURCE_FILE, UNKNOWN_OUTCOME_FAULT

_FINGERPRINT_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Imported:
    """The result for one file. `updated` means that it was present, and its conditions or labels changed."""

    file: Path
    recording: Recording
    outcome: Literal["added", "updated", "already there"]

    @property
    def notes(self) -> list[str]:
        """Gaps, uneven time, empty cells, and what was omitted or assumed."""
        return self.recording.details.get(NOTES, [])

    @property
    def provenance(self) -> str:
        """The file's format, and where it states the names, the units and the time."""
        return self.recording.details.get(stored_format.PROVENANCE, "")


class _Conversion(NamedTuple):
    request: ImportRequest
    name: str
    fingerprint: str
    damaged: Recording | None = None  # The recording whose missing or truncated file this restores.


def import_all(
    requests: Sequence[ImportRequest], out: PathInput, progress: Progress = ignore_progress
) -> list[Imported]:
    for request in requests:
        check_file(request.path)
    with _begin_transaction(Path(out)) as (campaign, staging_directory):
        existing = campaign.list_recordings()
        fingerprints = _fingerprint_possible_duplicates(requests, existing, progress)
        orphans = OrphanIndex(campaign, existing, staging_directory)
        plan = _plan_import(campaign, existing, orphans, requests, fingerprints)
        conversions = list({step.name: step for step in plan if isinstance(step, _Conversion)}.values())
        staged = list(
            parallel_map(partial(_convert_file, staging_directory), conversions, "Importing", progress)
        )
        added = {recording.name: recording for recording, _ in staged}
        results = [
            Imported(step.request.path, added[step.name], "added") if isinstance(step, _Conversion) else step
            for step in plan
        ]
        results = list({(result.file, result.recording.name): result for result in results}.values())
        changed = {item.recording.name: item.recording for item in results if item.outcome != "already there"}
        _commit_import(campaign, staged, list(changed.values()))
    return results


@contextmanager
def _begin_transaction(directory: Path) -> Iterator[tuple[Campaign, Path]]:
    """Yield the locked campaign and a staging directory. On failure, remove a campaign created here."""
    existed, was_campaign, is_locked = directory.exists(), is_campaign(directory), False
    campaign = Campaign.open_or_create(directory)
    try:
        with campaign.lock_for_writing():
            is_locked = True
            staging_directory = campaign.ensure_subdirectory(stored_format.STAGING_DIRECTORY)
            try:
                yield campaign, staging_directory
            finally:
                shutil.rmtree(staging_directory, ignore_errors=True)
    except BaseException:
        if is_locked and not was_campaign and not campaign.list_declared_recordings():
            for path in list(directory.iterdir()):
                shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()
            if not existed:
                with suppress(OSError):  # It must not hide the import's own error.
                    directory.rmdir()
        raise


def _compute_fingerprint(path: Path) -> str:
    """Return the SHA-256 of the first MiB and each later MiB's CRC-32, three times as fast as of all."""
    with path.open("rb") as file:
        digest = hashlib.sha256(file.read(_FINGERPRINT_CHUNK_BYTES))
        while chunk := file.read(_FINGERPRINT_CHUNK_BYTES):
            digest.update(zlib.crc32(chunk).to_bytes(4) + len(chunk).to_bytes(4))
    return digest.hexdigest()


def _fingerprint_possible_duplicates(
    requests: Sequence[ImportRequest], existing: Sequence[Recording], progress: Progress
) -> list[str]:
    """Return each request's fingerprint, or "" if its size is unique; conversion then computes it."""
    sizes = [request.path.stat().st_size for request in requests]
    size_counts = Counter([*sizes, *(recording.details.get(SOURCE_BYTES) for recording in existing)])
    paths = [request.path for request, size in zip(requests, sizes, strict=True) if size_counts[size] > 1]
    computed = parallel_map(_compute_fingerprint, paths, "Comparing", progress if paths else ignore_progress)
    fingerprints = dict(zip(paths, computed, strict=True))
    return [fingerprints.get(request.path, "") for request in requests]


def _plan_import(
    campaign: Campaign,
    existing: Sequence[Recording],
    orphans: OrphanIndex,
    requests: Sequence[ImportRequest],
    fingerprints: Sequence[str],
) -> list[_Conversion | Imported]:
    by_fingerprint = defaultdict(list)
    for recording in existing:
        by_fingerprint[recording.details.get(FINGERPRINT)].append(recording)
    used_stems = {make_file_stem(recording.name).casefold() for recording in existing}
    used_stems |= {path.stem.casefold() for path in campaign.list_recording_files()}
    conversions: dict[tuple[str, str], _Conversion] = {}
    plan: list[_Conversion | Imported] = []
    for request, fingerprint in zip(requests, fingerprints, strict=True):
        duplicate = _find_duplicate(request, by_fingerprint[fingerprint])
        if duplicate and not duplicate.interrupted:
            amended = _apply_request(duplicate, request)
            plan.append(
                Imported(request.path, amended, "already there" if amended == duplicate else "updated")
            )
            continue
        key = (fingerprint or str(request.path), repr(replace(request, path=Path(request.path.name))))
        if key not in conversions:
            name = duplicate.name if duplicate else orphans.claim_name(request)
            if not name:
                name = request.path.stem
                if make_file_stem(name).casefold() in used_stems:
                    name = make_unique_name(name, used_stems)
                used_stems.add(make_file_stem(name).casefold())
            conversions[key] = _Conversion(request, name, fingerprint, duplicate)
        plan.append(conversions[key])
    return plan


def _find_duplicate(request: ImportRequest, same_content: Sequence[Recording]) -> Recording | None:
    """Return the recording made from a file of this name, or one that `request` would not change."""
    rate_hz = request.rate_hz
    same_name = [other for other in same_content if other.details[SOURCE_FILE] == request.path.name]
    same_rate = [
        other
        for other in same_name or same_content
        if not rate_hz or any(abs(track.rate_hz / rate_hz - 1) < 0.01 for track in other.tracks)
    ]
    if same_name and not same_rate:
        raise RefusedError(
            f"{request.path} is already there as {same_name[0].name}, at "
            f"{same_name[0].find_track().rate_hz:g} Hz. A recording is never rewritten: for {rate_hz:g} Hz, "
            "import it into a new campaign."
        )
    unchanged = (other for other in same_rate if _apply_request(other, request) == other)
    return next(unchanged, same_rate[0] if same_name else None)


def _apply_request(recording: Recording, request: ImportRequest) -> Recording:
    """Return `recording` with the conditions, labels and identities that `request` states."""
    values = {signal.name: value for signal, value in request.signals.items()}
    further_signals = [signal for signal in request.signals if not signal.is_axis]
    signals = {signal.name: signal for signal in (*recording.signals, *further_signals)}
    tags = dict(request.texts)
    dismissed_faults = (UNKNOWN_OUTCOME_FAULT,) if request.assume_good else ()
    return replace(
        recording,
        conditions=Conditions.from_mapping(recording.conditions.to_mapping() | values),
        signals=tuple(signals.values()),
        tire=tags.get("tire", recording.tire),
        sensor=tags.get("sensor", recording.sensor),
        label=tags.pop("label", recording.label),
        group=tags.pop("group", recording.group),
        tags=recording.tags | tags,
        simulated=recording.simulated or request.simulated,
        faults=tuple(fault for fault in recording.faults if fault not in dismissed_faults),
    )


def _convert_file(staging_directory: Path, conversion: _Conversion) -> tuple[Recording, Path]:
    request = conversion.request
    # A cluster may run a conversion twice, so each attempt has its own directory.
    target = Path(tempfile.mkdtemp(dir=staging_directory)) / f"{make_file_stem(conversion.name)}.tdms"
    with (
        open_source(request.path, ReadOptions(request.rate_hz, request.decimal, staging_directory)) as source,
        ThreadPoolExecutor(1) as executor,
    ):
        fingerprint = executor.submit(lambda: conversion.fingerprint or _compute_fingerprint(request.path))
        filled = tracks.arrange_tracks(source, request.rate_hz)
        original = conversion.damaged or source.original or Recording("", (), faults=source.faults)
        details = {SOURCE_FILE: request.path.name, SOURCE_BYTES: request.path.stat().st_size}
        recording = replace(
            original,
            name=conversion.name,
            tracks=tuple(item.track for item in filled),
            simulated=original.simulated or source.simulated,
            started=source.started,
            details=details
            | ({stored_format.SOURCE_RUN: original.source_run} if original.source_run else {}),
            size_bytes=0,
            checksum="",
            run="",
            first_sample=0,
            interrupted=False,
        )
        recording = tracks.write_recording(target, _apply_request(recording, request), filled, source)
    details = recording.details | {FINGERPRINT: fingerprint.result(), NOTES: [*source.notes, *request.notes]}
    details[stored_format.PROVENANCE] = source.format_provenance()
    return replace(recording, details=details), target


def _commit_import(
    campaign: Campaign, staged: Sequence[tuple[Recording, Path]], changed: Sequence[Recording]
) -> None:
    """Move the staged files in and declare them. If that fails, remove the new files that have no entry."""
    moves = {campaign.get_recording_path(recording): path for recording, path in staged}
    new_paths = {target for target in moves if not target.exists()}
    try:
        for target, path in moves.items():
            with translate_write_errors(target):
                replace_file(path, target, keep_if_locked=False)
        if changed:
            campaign.declare_recordings(changed)
    except BaseException:
        for target in new_paths - set(map(campaign.get_recording_path, campaign.list_declared_recordings())):
            target.unlink(missing_ok=True)
        raise
