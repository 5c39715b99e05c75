"""Writes a campaign's signals, readings, segments, estimates or states for other programs."""

import filecmp
import json
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from acquisition.atomic import (
    defer_locked_file_errors,
    make_temporary_name,
    remove_leftovers,
    replace_file,
    translate_write_errors,
)
from acquisition.campaign import Campaign, PathInput, make_file_stem
from acquisition.errors import RefusedError
from acquisition.exporting import frames
from acquisition.exporting.frames import Frame
from acquisition.exporting.writers import WRITERS, write_csv
from acquisition.names import deduplicate_names
from acquisition.output_paths import check_output_path
from acquisition.parallel import parallel_map
from acquisition.progress import Progress, ignore_progress
from acquisition.recording import Recording
from acquisition.stored_format import FAILED_TAKE_MARK, SIMULATED
from acquisition.tdms.reader import RecordingReader
from rig.control import history
from rig.jobs import result_frames
from rig.jobs.identity import Identity, get_identities

KINDS = ("signals", "readings", "segments", "estimates", "states")
_METADATA_SUFFIX = ".json"
_HINTS_IF_EMPTY = {"segments": " `tirerig label` makes them.", "estimates": " Name a model with --model."}


class _StagedFile(NamedTuple):
    stem: str  # Of its final name.
    path: Path


_StageFrames = Callable[[Iterable[Frame]], list[_StagedFile]]


def export(
    campaign: PathInput,
    to: PathInput,
    format: str = "csv",
    *,
    what: str = "signals",
    recordings: Sequence[str] = (),
    model: PathInput | None = None,
    decimal_comma: bool = False,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> list[Path]:
    """Write `what` into the directory `to` as csv, mat, mf4, parquet, uff or rsp: all files or none.

    Estimates are those of `model`, or without one those that a run stored. A file that exists with
    other content is replaced only with `overwrite`. A CSV file of a known tire, sensor or operator has
    its metadata in a JSON file of the same name, which is not in the returned list.
    """
    format = format.lower()
    _check_options(format, what, model, decimal_comma)
    store, directory = Campaign(campaign), Path(to).absolute()
    by_name = {recording.name: recording for recording in store.list_recordings()}
    selected = [
        by_name.get(name) or store.find_recording(name) for name in dict.fromkeys(recordings or by_name)
    ]
    identities = get_identities(history.runs(store), selected)
    existed = directory.exists()
    if existed and not directory.is_dir():
        raise RefusedError(f"--to: {to} is a file. Name a directory.")
    check_output_path(directory, "--to")
    with translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        remove_leftovers(directory)
        staging = tempfile.TemporaryDirectory(prefix=make_temporary_name("exporting"), dir=directory)
    try:
        with staging:
            stage_frames = partial(_stage_frames, Path(staging.name), format, decimal_comma, identities)
            if what == "states":
                staged = stage_frames([frames.make_states_frame(store, selected, identities)])
            else:
                staged = _stage_files(store, selected, what, model, stage_frames, progress)
            if not staged:
                raise RefusedError(f"{campaign} has no {what} to export.{_HINTS_IF_EMPTY.get(what, '')}")
            return _move_staged_files(staged, directory, overwrite, [campaign, model])
    finally:
        if not existed and not any(directory.iterdir()):
            directory.rmdir()


def _check_options(format: str, what: str, model: PathInput | None, decimal_comma: bool) -> None:
    if format not in WRITERS:
        raise RefusedError(f"--format is {format!r}. Choose from {', '.join(WRITERS)}.")
    if what not in KINDS:
        raise RefusedError(f"--what is {what!r}. Choose from {', '.join(KINDS)}.")
    if decimal_comma and format != "csv":
        raise RefusedError(f"--decimal-comma applies only to csv, and --format is {format}.")
    if model and what != "estimates":
        raise RefusedError(f"--model applies only to estimates, and --what is {what}. Add --what estimates.")


def _stage_files(
    campaign: Campaign,
    recordings: list[Recording],
    what: str,
    model: PathInput | None,
    stage_frames: _StageFrames,
    progress: Progress,
) -> list[_StagedFile]:
    if what == "segments":
        return stage_frames(result_frames.make_segment_frames(campaign, recordings, progress))
    if what == "estimates" and model:
        return stage_frames(result_frames.compute_estimate_frames(campaign, recordings, model, progress))
    if what == "estimates":
        return stage_frames(result_frames.load_estimate_frames(campaign, recordings))
    make_frames = frames.make_signal_frames if what == "signals" else frames.make_reading_frames
    readable = [recording for recording in recordings if campaign.get_recording_path(recording).exists()]
    stage_recording = partial(_stage_recording, campaign, make_frames, stage_frames)
    return list(chain.from_iterable(parallel_map(stage_recording, readable, "Exporting", progress)))


def _stage_recording(
    campaign: Campaign,
    make_frames: Callable[[RecordingReader], Iterable[Frame]],
    stage_frames: _StageFrames,
    recording: Recording,
) -> list[_StagedFile]:
    with campaign.open_recording(recording) as reader:
        return stage_frames(make_frames(reader))


def _stage_frames(
    staging_directory: Path,
    format: str,
    decimal_comma: bool,
    identities: Mapping[str, Identity],
    source_frames: Iterable[Frame],
) -> list[_StagedFile]:
    """Write each frame that has rows to its own subdirectory of `staging_directory`."""
    write_frame = partial(write_csv, decimal_comma=True) if decimal_comma else WRITERS[format]
    staged = []
    for frame in source_frames:
        if identity := identities.get(str(frame.metadata.get("recording"))):
            known = {name: text for name, text in identity.items() if text}
            frame = replace(frame, recording_metadata={**frame.recording_metadata, **known})
        if frame.row_count:
            stem = make_file_stem(frame.name)
            marks = [FAILED_TAKE_MARK] * ("faults" in frame.metadata) + [SIMULATED] * frame.simulated
            stem = "_".join([stem, *(mark for mark in marks if mark not in stem)])
            with translate_write_errors(staging_directory.parent / f"{stem}.{format}"):
                path = Path(tempfile.mkdtemp(dir=staging_directory)) / f"{stem}.{format}"
                write_frame(frame, path)
                if format == "csv" and identity and any(identity.values()):
                    text = json.dumps(frame.metadata, indent=2, ensure_ascii=False)
                    path.with_suffix(_METADATA_SUFFIX).write_text(text + "\n", encoding="utf-8")
            staged.append(_StagedFile(stem, path))
    return staged


def _move_staged_files(
    staged: list[_StagedFile], directory: Path, overwrite: bool, inputs: Sequence[PathInput | None]
) -> list[Path]:
    stems = deduplicate_names(file.stem for file in staged)
    moves = {
        directory / f"{stem}{file.path.suffix}": file.path for stem, file in zip(stems, staged, strict=True)
    }
    data_paths = list(moves)
    for target in data_paths:
        if (metadata_path := moves[target].with_suffix(_METADATA_SUFFIX)).exists():
            moves[target.with_suffix(_METADATA_SUFFIX)] = metadata_path
    for target, path in moves.items():
        if target.exists():
            check_output_path(target, "--to", inputs)
            if not overwrite and not filecmp.cmp(path, target, shallow=False):
                raise RefusedError(
                    f"{target} exists with other content. Name another directory, or add --overwrite."
                )
    with defer_locked_file_errors():
        for target, path in moves.items():
            with translate_write_errors(target):
                replace_file(path, target)
    return data_paths
