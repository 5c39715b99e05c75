"""Segments and estimates as frames to export. Their packages are imported on use, as they load slowly."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, get_type_hints

import numpy as np

from acquisition.blocks import Floats
from acquisition.campaign import Campaign, PathInput
from acquisition.exporting import frames
from acquisition.exporting.frames import TIME, Batch, Frame
from acquisition.progress import Progress
from acquisition.recording import Channel, Recording
from acquisition.tables.csv_writer import escape_formula

if TYPE_CHECKING:
    from labeling.labels import RecordingLabels

_UNIT_SUFFIXES = ("kgf", "s")


def make_segment_frames(
    campaign: Campaign, recordings: Sequence[Recording], progress: Progress
) -> Iterator[Frame]:
    """Yield frames with a row for each revolution: its label, then the signal at each angle."""
    from labeling.labels import Labels

    campaign_labels = Labels(campaign)
    for index, recording in enumerate(recordings):
        progress("Exporting", index, len(recordings))
        if labels := campaign_labels.load_recording(recording.name):
            with campaign.open_recording(recording) as reader:
                yield _make_segment_frame(
                    labels, frames.get_times_s(reader, labels.source.track, labels.sample)
                )


def _make_segment_frame(labels: "RecordingLabels", times_s: Floats) -> Frame:
    from labeling.segments import ANGLES_DEG

    recording, track = labels.recording, labels.source.track
    label_columns = {
        TIME: times_s,
        Channel("sample"): labels.sample,
        Channel("accepted"): labels.accepted,
        Channel("confidence"): labels.confidence,
        Channel("reason"): labels.reason,
        Channel("period", "s"): labels.period / track.rate_hz,
    }
    label_frame = Frame.from_columns("", label_columns, recording.simulated)
    unit = track.get_channel(labels.source.channel).unit
    angle_columns = [Channel(f"at_{angle:.2f}deg".replace("-", "m"), unit) for angle in ANGLES_DEG]

    def read_rows(start: int, stop: int) -> Batch:
        contacts = labels.contacts(np.arange(start, stop))
        measured = contacts["segment"] * contacts["polarity"][:, None] + contacts["level"][:, None]
        return [*label_frame.read_rows(start, stop), *np.ascontiguousarray(measured.T, np.float32)]

    metadata = frames.get_metadata(recording) | {"channel": labels.source.channel}
    columns = [*label_columns, *angle_columns]
    return Frame(f"{recording.name}_segments", columns, len(labels), read_rows, recording.simulated, metadata)


def compute_estimate_frames(
    campaign: Campaign, recordings: Sequence[Recording], model_path: PathInput, progress: Progress
) -> Iterator[Frame]:
    from estimation.columns import to_mapping
    from estimation.replay import replay_recordings
    from learning.model_file import load_model

    model = load_model(model_path)
    for recording, estimates in replay_recordings(campaign, model, recordings, progress):
        if estimates:
            available = {name for track in recording.tracks for name in track.names}
            track = recording.find_track(
                [item.name for item in model.card.channels if item.name in available]
            )
            with campaign.open_recording(recording) as reader:
                times_s = frames.get_times_s(reader, track, np.array([estimate[0] for estimate in estimates]))
            rows = [to_mapping(estimate) for estimate in estimates]
            yield _make_estimate_frame(
                recording, model.card.task, model.identity, model.card.simulated, times_s, rows
            )


def load_estimate_frames(campaign: Campaign, recordings: Sequence[Recording]) -> Iterator[Frame]:
    """Yield the estimates that runs stored live, with the columns that their version wrote."""
    from estimation.columns import get_columns
    from estimation.interface import task
    from rig.control.history import runs

    by_csv_name = {escape_formula(recording.name): recording for recording in recordings}
    run_models = [(run, model) for run in runs(campaign) for model in run.models]
    for run, model in run_models:
        estimate_type = task(model.task).ESTIMATE
        types = dict(zip(get_columns(estimate_type), get_type_hints(estimate_type).values(), strict=True))
        with (run.directory / model.estimates).open(encoding="utf-8", newline="") as file:
            # A row that a crash truncated lacks its last cells.
            complete_rows = (row for row in csv.DictReader(file) if None not in row.values())
            for name, group in groupby(complete_rows, lambda row: row["recording"]):
                if recording := by_csv_name.get(name):
                    text_rows = list(group)
                    rows = [
                        {key: _parse_cell(row[key], types[key]) for key in types if key in row}
                        for row in text_rows
                    ]
                    samples = np.array([row[next(iter(types))] for row in rows])
                    times_s = (recording.first_sample + samples) / run.rate_hz
                    simulated = bool(text_rows[0]["simulated"])
                    yield _make_estimate_frame(
                        recording, model.task, model.identity, simulated, times_s, rows
                    )


def _parse_cell(cell: str, value_type: type) -> Any:
    return cell.removeprefix("'") if value_type is str else value_type(cell or "nan")


def _make_estimate_frame(
    recording: Recording,
    task: str,
    model_identity: str,
    simulated: bool,
    times_s: Floats,
    rows: Sequence[Mapping[str, Any]],
) -> Frame:
    columns: dict[Channel, Any] = {TIME: times_s}
    for key in rows[0]:
        # A class estimate's own time is that of its peak, from the recording's start.
        name, _, suffix = key.replace("time_s", "peak_s").rpartition("_")
        columns[Channel(name, suffix) if suffix in _UNIT_SUFFIXES else Channel(key)] = [
            row[key] for row in rows
        ]
    metadata = frames.get_metadata(recording) | {"model": model_identity}
    return Frame.from_columns(f"{recording.name}_{task}", columns, simulated or recording.simulated, metadata)
