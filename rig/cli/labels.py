"""The commands that label and measure contacts."""

import getpass
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from acquisition.errors import RefusedError
from rig.cli.options import (
    PATH,
    add_campaign_argument,
    add_radial_channel_option,
    add_scheduler_option,
    make_seed_option,
    print_table,
    show_progress,
)

if TYPE_CHECKING:
    from labeling.changes import Correction
    from labeling.labels import Labels


@click.command()
@add_campaign_argument
@add_radial_channel_option
@click.option("--csv", type=PATH, help="Write a row for each revolution.")
@click.option("--corrections", type=PATH, help="A table of contacts to accept, reject or move.")
@click.option("--undo", is_flag=True, help="Revert the last correction.")
@click.option("--author", help="Who corrects or undoes; by default, your login.")
@make_seed_option(help="The same seed gives the same labels.")
@click.option("--retrain", is_flag=True, help="Train the labeler again from the start.")
@add_scheduler_option
def label(
    campaign: Path,
    channel: str | None,
    csv: Path | None,
    corrections: Path | None,
    undo: bool,
    author: str | None,
    **options: Any,
) -> None:
    """Find each revolution's ground contact, and accept or reject it."""
    from acquisition.output_paths import check_output_path
    from rig.jobs import labels

    if undo and corrections:
        raise RefusedError("Give --undo or --corrections, not both.")
    if csv:  # Checked before a correction is recorded.
        check_output_path(csv, "--csv", inputs=[campaign, corrections])
    with show_progress() as progress:
        if undo:
            click.echo(f"Undid {_describe_correction(labels.undo(campaign, author or getpass.getuser()))}.")
        if corrections:
            reviewer = author or getpass.getuser()
            correction = labels.correct(campaign, corrections, reviewer, channel=channel, progress=progress)
            click.echo(
                f"Recorded {_describe_correction(correction)}."
                if correction
                else f"{corrections} changes no label."
            )
        result = labels.label(campaign, channel=channel, csv=csv, progress=progress, **options)
    _print_labels(result)


@click.command()
@add_campaign_argument
@add_radial_channel_option
@click.option("--csv", type=PATH, help="Write a row for each accepted contact.")
@click.option("--plots", type=PATH, help="A directory for the plots of each state.")
@add_scheduler_option
def revolutions(**options: Any) -> None:
    """Measure each revolution's rolling radius and contact length, without a model."""
    from acquisition.signals import LOAD, PRESSURE, SPEED, Signal
    from rig.jobs import revolutions as job

    with show_progress() as progress:
        result = job.revolutions(progress=progress, **options)
    signals = [signal.displayed for signal in (LOAD, PRESSURE, SPEED) if signal in result.signals]
    length = Signal("length", "mm").displayed
    measurements = {  # by header: the column, and the factor to its display unit
        f"rolling radius [{length.unit}]": ("rolling_radius_mm", length.from_si(1e-3)),
        "contact angle [deg]": ("contact_angle_deg", 1.0),
        f"contact length [{length.unit}]": ("contact_length_mm", length.from_si(1e-3)),
    }
    rows = [
        [
            state.recordings[0].name
            + (f" and {len(state.recordings) - 1} more" * (len(state.recordings) > 1)),
            state.contact_count,
            *(signal.round_value(state.means.get(signal.name, math.nan)) for signal in signals),
            *(round(factor * state.means.get(name, math.nan), 3) for name, factor in measurements.values()),
        ]
        for state in result.states
    ]
    print_table(["takes", "contacts", *(signal.header for signal in signals), *measurements], rows)
    contact_count = sum(len(geometry.sample) for geometry in result.recordings)
    mark = " (SIMULATED)" if any(geometry.recording.simulated for geometry in result.recordings) else ""
    click.echo(f"Measured {contact_count} contacts{mark}.")
    if any(SPEED.name not in geometry.signals for geometry in result.recordings):
        click.echo("The rolling radius and the contact length need a speed. State it with `import --speed`.")


def _describe_correction(correction: "Correction") -> str:
    count = sum(len(change.samples) for change in correction.changes)
    authors = ", ".join(dict.fromkeys(change.author for change in correction.changes))
    return f"{count} correction{'s' * (count != 1)} by {authors}"


def _print_labels(labels: "Labels") -> None:
    summaries = labels.summarize_recordings()
    print_table(
        ["recording", "kept", "rejected", "corrected", "reasons"],
        (
            [
                summary.recording,
                summary.kept,
                summary.rejected,
                summary.corrected,
                ", ".join(f"{count} {reason}" for reason, count in summary.reasons.items())
                or ("" if summary.kept else "no rolling tire found"),
            ]
            for summary in summaries
        ),
    )
    kept, rejected = (
        sum(summary.kept for summary in summaries),
        sum(summary.rejected for summary in summaries),
    )
    channels = ", ".join(dict.fromkeys(labels.index.channels.values()))
    mark = " (SIMULATED)" if any(summary.recording.simulated for summary in labels.sources.values()) else ""
    click.echo(f"Kept {kept} and rejected {rejected} contacts in {channels}{mark}.")
    durations_s = {recording.name: recording.duration_s for recording in labels.recordings}
    if skipped := [name for name in durations_s if durations_s[name] and name not in labels.sources]:
        click.echo(f"Not labeled, having no radial channel (see --channel): {', '.join(skipped)}")
    if extended := [
        recording.name
        for recording in labels.campaign.list_recordings()
        if recording.duration_s > durations_s.get(recording.name, 0)
    ]:
        click.echo(f"Recorded while labeling was in progress, so label again later: {', '.join(extended)}")
    if labels.model:
        click.echo(f"The labeler's attention maps and confusion matrix: {labels.directory}")
    elif not rejected:
        click.echo("No contact was found. Labeling needs three revolutions of the radial acceleration.")
