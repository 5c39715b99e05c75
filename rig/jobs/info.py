"""Describes a signal file, a campaign or a model."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acquisition import units
from acquisition.blocks import Floats
from acquisition.campaign import Campaign, PathInput
from acquisition.errors import RefusedError
from acquisition.importing import tracks
from acquisition.importing.formats import check_file, open_source
from acquisition.importing.requests import ImportRequest, parse_decimal_mark
from acquisition.importing.source import ReadOptions, read_chunks
from acquisition.recording import Recording, Track
from acquisition.signals import BUILT_IN_SIGNALS
from acquisition.stored_format import NOTES, PROVENANCE, SOURCE_FILE


class Listing(NamedTuple):
    columns: list[str]
    rows: list[list[object]]


class Info(NamedTuple):
    title: str
    tables: list[Listing]
    notes: list[str]


def info(
    path: PathInput,
    *,
    recording: str | None = None,
    rate: "units.Quantity | str | None" = None,
    decimal: str | None = None,
) -> Info:
    """Describe a campaign, one `recording` of it, a model, or a file as `import` would read it."""
    path = Path(path)
    if path.is_dir():
        campaign = Campaign(path)
        if recording:
            return _describe_recording(campaign, campaign.find_recording(recording))
        return _describe_campaign(campaign)
    if recording:
        raise RefusedError(f"{path} is not a campaign, so it has no recording {recording!r}.")
    check_file(path)
    with path.open("rb") as file:
        head = file.read(64)
    if head.startswith(b"PK") and b"card.json" in head:
        return _describe_model(path)
    request = ImportRequest(path, None if rate is None else units.to_si(rate, "rate"))
    return _describe_file(path, ReadOptions(request.rate_hz, parse_decimal_mark(decimal)))


def tabulate_recordings(recordings: Sequence[Recording]) -> Listing:
    """Return a row for each recording, without the columns that are empty in every row."""
    conditions = [_get_conditions_by_header(recording) for recording in recordings]
    headers = [signal.displayed.header for signal in BUILT_IN_SIGNALS.values()]
    headers += [header for values in conditions for header in values]
    rows: list[dict[str, object]] = [
        {
            "recording": recording.name,
            "role": recording.role if recording.run or recording.role != "take" else None,
            "channels": sum(len(track.channels) for track in recording.tracks),
            "rate [Hz]": f"{recording.find_track().rate_hz:.8g}" if recording.tracks else None,
            "length [s]": recording.duration_s,
            **{header: values.get(header) for header in dict.fromkeys(headers)},
            "label": recording.label or None,
            "group": recording.group or None,
            "tire": None if recording.run else recording.tire or None,
            "sensor": None if recording.run else recording.sensor or None,
            "marks": ", ".join(_list_marks(recording)) or None,
        }
        for recording, values in zip(recordings, conditions, strict=True)
    ]
    columns = [name for name in (rows[0] if rows else ()) if any(row[name] is not None for row in rows)]
    return Listing(columns, [[row[name] for name in columns] for row in rows])


def _describe_campaign(campaign: Campaign) -> Info:
    # Imported here and below, because `tirerig import` loads this module and must start quickly.
    from rig.control import history
    from rig.jobs.identity import FIELDS, get_run_identity

    paths = set(campaign.list_recording_files())
    recordings = campaign.list_recordings()
    duration_s = sum(recording.duration_s for recording in recordings)
    size_mb = sum(recording.size_bytes for recording in recordings) / 1e6
    title = (
        f"Campaign {campaign.directory}: {len(recordings)} recordings, {duration_s:.6g} s, {size_mb:.1f} MB"
    )
    channel_counts = Counter(
        (channel.name, channel.unit, f"{track.rate_hz:.8g}")
        for recording in recordings
        for track in recording.tracks
        for channel in track.channels
    )
    channel_rows: list[list[object]] = [[*channel, count] for channel, count in channel_counts.items()]
    tables = [
        tabulate_recordings(recordings),
        Listing(["channel", "unit", "rate [Hz]", "recordings"], channel_rows),
    ]
    notes = [f"{item.name}: {note}" for item in recordings for note in item.details.get(NOTES, ())]
    if orphan_count := len(paths - set(map(campaign.get_recording_path, recordings))):
        notes.append(
            f"{orphan_count} files in recordings/ are not in the journal. `tirerig verify` lists them."
        )
    tables = tables + _tabulate_signals(recordings) if recordings else []
    run_rows: list[list[object]] = []
    for run in history.runs(campaign):
        texts = run.run, run.protocol, run.outcome or "running", run.verdict, *get_run_identity(run).values()
        run_rows.append([text or None for text in texts])
    if run_rows:
        tables.append(Listing(["run", "protocol", "state", "verdict", *FIELDS], run_rows))
    return Info(title, tables, notes)


def _describe_recording(campaign: Campaign, recording: Recording) -> Info:
    from rig.control import history
    from rig.jobs.identity import get_identities

    fields = {"started": recording.started, "run": recording.run, "file": recording.details.get(SOURCE_FILE)}
    fields |= get_identities(history.runs(campaign), [recording])[recording.name]
    fields |= {
        name: text for name, text in recording.tags.items() if name not in recording.conditions.signals
    }
    notes = [f"{name}: {text}" for name, text in fields.items() if text] + recording.details.get(NOTES, [])
    notes += [recording.details[PROVENANCE]] if PROVENANCE in recording.details else []
    tables = [tabulate_recordings([recording]), _tabulate_channels(recording.tracks)]
    return Info(f"Recording {recording.name}", tables + _tabulate_signals([recording]), notes)


def _describe_file(path: Path, options: ReadOptions) -> Info:
    with open_source(path, options) as source:
        filled = tracks.arrange_tracks(source, options.rate_hz, is_rate_required=False)
        table = _tabulate_channels(track for track, _ in filled)
        table.columns.extend(["first", "min", "max", "empty"])
        channel_columns = (
            (channel, columns[channel.name]) for track, columns in filled for channel in track.channels
        )
        for row, (channel, column) in zip(table.rows, channel_columns, strict=True):
            row += _summarize_values(map(channel.apply_scale, read_chunks(column)))
    notes = [*source.notes, source.format_provenance()]
    started = f", started {source.started}" if source.started else ""
    return Info(f"File {path}{started}{', SIMULATED' * source.simulated}", [table], notes)


def _describe_model(path: Path) -> Info:
    from learning.model_file import load_model

    model = load_model(path)
    card = model.card
    channels = ", ".join(f"{item.name} [{item.unit}]" if item.unit else item.name for item in card.channels)
    rows: list[list[object]] = [
        ["identity", model.identity],
        ["made", f"{card.created} by {card.software}, seed {card.seed}"],
        ["input", f"{channels} at {card.rate_hz:.8g} Hz"],
        ["trained on", f"{len(card.recordings)} recordings"],
    ]
    identities = {"tire": card.tire, "sensor": card.sensor, "adapted from": card.parent}
    rows += [[name, identity] for name, identity in identities.items() if identity]
    ranges = (_convert_stored_values(*item) for item in card.ranges.items())
    rows += [[name, f"{low:.5g} to {high:.5g}"] for name, (low, high) in ranges]
    converted_scores = (_convert_stored_values(key, [value]) for key, value in card.scores.items())
    scores = Listing(["score", "value"], [[name, *values] for name, values in converted_scores])
    title = f"Model {path}: {card.task} ({card.method}){', trained on SIMULATED data' * card.simulated}"
    return Info(title, [Listing(["card", ""], rows), scores], [f"Validation: {card.validation}"])


def _convert_stored_values(key: str, values: Sequence[float]) -> tuple[str, Sequence[float]]:
    """Keep the stored `key`, unless the display unit differs from the one in it."""
    from rig.report.formatting import convert_labeled_values

    label, converted = convert_labeled_values(key, values)
    is_unchanged = np.allclose(converted, values, rtol=1e-9, atol=0, equal_nan=True)
    return (key, values) if is_unchanged else (label, converted)


def _summarize_values(chunks: Iterable[Floats]) -> list[object]:
    """Return the first value, the minimum, the maximum and the number of NaNs."""
    firsts, minima, maxima, nan_counts = np.array(
        [[chunk[0], np.fmin.reduce(chunk), np.fmax.reduce(chunk), np.isnan(chunk).sum()] for chunk in chunks]
    ).T
    values = (firsts[0], np.fmin.reduce(minima), np.fmax.reduce(maxima))
    return [*(f"{value:.9g}" for value in values), int(nan_counts.sum())]


def _tabulate_channels(source_tracks: Iterable[Track]) -> Listing:
    rows: list[list[object]] = [
        [channel.name, channel.unit, f"{track.rate_hz:.8g}" if track.rate_hz else None, track.samples]
        for track in source_tracks
        for channel in track.channels
    ]
    return Listing(["channel", "unit", "rate [Hz]", "samples"], rows)


def _tabulate_signals(recordings: Sequence[Recording]) -> list[Listing]:
    """Return a table of the signals that `recordings` list, or none if they list none."""
    counts = Counter(
        (signal.name, signal.unit, "axis" if signal.is_axis else "signal")
        for recording in recordings
        for signal in recording.signals
    )
    rows: list[list[object]] = [[*signal, count] for signal, count in counts.items()]
    return [Listing(["signal", "unit", "kind", "recordings"], rows)] if rows else []


def _get_conditions_by_header(recording: Recording) -> dict[str, float]:
    values = recording.conditions.to_mapping()
    signals = [signal.displayed for signal in recording.signals_by_name.values()]
    return {signal.header: signal.from_si(values[signal.name]) for signal in signals if signal.name in values}


def _list_marks(recording: Recording) -> list[str]:
    gap_count = sum(len(track.gaps) for track in recording.tracks)
    marks = {
        "SIMULATED": recording.simulated,
        "interrupted": recording.interrupted,
        f"gaps: {gap_count}": gap_count,
    }
    return [mark for mark, applies in marks.items() if applies] + list(recording.faults)
