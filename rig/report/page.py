"""Collects what a campaign holds, and renders it as one HTML page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from acquisition.campaign import Campaign
from acquisition.errors import RefusedError
from acquisition.progress import Progress
from acquisition.recording import Channel, Recording
from acquisition.signals import Signal, merge_signals
from estimation import evidence
from labeling.geometry import StateGeometry, measure_campaign, summarize_states
from labeling.geometry_plots import plot_geometry
from labeling.labels import Labels
from learning.card import Card
from rig.control import history
from rig.control.run_record import Run
from rig.report.geometry_table import tabulate_geometry
from rig.report.html import write_page
from rig.report.plots import plot_timeline
from rig.report.take_states import count_take_states, list_take_states
from rig.report.timeline import Timeline, read_timeline

if TYPE_CHECKING:
    from rig.report.live_estimates import LiveSummary

_TAKE_ROLES = ("take", "check")
_EXCERPT_M = 50  # About 25 revolutions. Finding all contacts of unlabeled takes would treble the time.


@dataclass(frozen=True)
class RunDetails:
    """What the page shows of a run beyond its journal."""

    recordings: dict[str, Recording]
    channels: Sequence[Channel]
    timeline: Timeline
    take_signals: list[tuple[Signal, float]]  # those that its takes have, each with its largest mean
    plots: dict[str, Figure]
    live_summaries: list[LiveSummary]
    source_texts: dict[str, str]  # of the script, its modules and the rig file, by path


def write_report(campaign: Campaign, page_path: Path, progress: Progress) -> None:
    """Each run is read when its turn comes, so memory is that of one run."""
    recordings, models = campaign.list_recordings(), evidence.load_evidence(campaign)
    runs = {run.run: run for run in history.runs(campaign)}
    labels = Labels(campaign)
    summaries = labels.summarize_recordings()
    take_labels = {summary.recording: summary for summary in summaries if summary.role in _TAKE_ROLES}
    imported = [recording for recording in recordings if not recording.run]
    stated_names = {name for recording in imported for name in recording.conditions.to_mapping()}
    sources: list[Recording | Run | Card] = [*recordings, *runs.values(), *(model.card for model in models)]
    states = _measure_states(campaign, progress)
    context = {
        "campaign": campaign,
        "simulated": any(source.simulated for source in sources),
        "runs": list(runs.values()),
        "take_counts": {name: count_take_states(list_take_states(run, runs)) for name, run in runs.items()},
        "read_details": lambda run: _read_run_details(campaign, run, recordings, progress),
        "imported": imported,
        "stated_signals": [
            signal for name, signal in _merge_recorded_signals(imported).items() if name in stated_names
        ],
        "excerpt_m": _EXCERPT_M,
        "geometry_table": tabulate_geometry(states),
        "geometry_plots": plot_geometry(states),
        "labeler": labels.model,
        "take_recording_count": sum(recording.role in _TAKE_ROLES for recording in recordings),
        "take_labels": take_labels,
        "other_labels": [summary for summary in summaries if summary.role not in _TAKE_ROLES],
        "rejection_reasons": sum((Counter(summary.reasons) for summary in take_labels.values()), Counter()),
        "models": [(model, evidence.get_evidence_directory(campaign, model.identity)) for model in models],
    }
    write_page("report.html", page_path, **context)


def _measure_states(campaign: Campaign, progress: Progress) -> list[StateGeometry]:
    try:
        takes = measure_campaign(campaign, progress=progress, takes_only=True, max_distance_m=_EXCERPT_M)
        return summarize_states(takes)
    except RefusedError:  # The campaign has no radial channel.
        return []


def _merge_recorded_signals(recordings: Sequence[Recording]) -> dict[str, Signal]:
    return merge_signals(*(recording.signals for recording in recordings))


def _read_run_details(
    campaign: Campaign, run: Run, all_recordings: Sequence[Recording], progress: Progress
) -> RunDetails:
    recordings = [recording for recording in all_recordings if recording.run == run.run]
    signals = _merge_recorded_signals(recordings)
    timeline = read_timeline(campaign, run, recordings, progress)
    means = {name: [take[name] for take in timeline.means.values() if name in take] for name in signals}
    source_paths = ["protocol.py", *(file.stored_path for file in run.files if file.is_module), "rig.toml"]
    live_summaries = []
    for model in run.models:
        from rig.report.live_estimates import summarize_live_estimates  # It imports pandas, which is slow.

        live_summaries.append(summarize_live_estimates(run, model, recordings, signals["load"].displayed))
    return RunDetails(
        {recording.name: recording for recording in recordings},
        next((track.channels for recording in recordings for track in recording.tracks), ()),
        timeline,
        [(signal, max(means[name], key=abs)) for name, signal in signals.items() if means[name]],
        plot_timeline(run, timeline, signals.values()),
        live_summaries,
        {
            path: (run.directory / path).read_text(encoding="utf-8", errors="replace")
            for path in source_paths
            if (run.directory / path).exists()
        },
    )
