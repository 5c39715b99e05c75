"""Commands that train, run and score models."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from rig.cli.options import (
    PATH,
    add_campaign_argument,
    add_scheduler_option,
    make_seed_option,
    make_set_option,
    print_table,
    show_progress,
)

_add_model_option = click.option("--model", type=PATH, required=True, help="A file made by `tirerig train`.")


@click.command()
@click.argument("task", help="force, surface, anomaly, fatigue or maneuver.")
@add_campaign_argument
@click.option("--out", type=PATH, required=True, help="The model file to write.")
@click.option("--method", help="Another method than the task's default.")
@click.option("--channel", "channels", multiple=True, help="An input channel; may be repeated.")
@click.option("--target", "targets", multiple=True, help="A strain channel, or the label to learn.")
@click.option("--window", help="The length of a window, such as 2s.")
@make_seed_option(default=0, help="The same seed gives the same model.")
@make_set_option("settings")
@add_scheduler_option
def train(out: Path, **options: Any) -> None:
    """Train a model, and score it on data left out."""
    from rig.jobs import models

    with show_progress() as progress:
        card = models.train(out=out, progress=progress, **options).card
    mark = " on SIMULATED data" if card.simulated else ""
    click.echo(f"Trained {card.task} ({card.method}){mark}: {out}\nValidation: {card.validation}")
    _print_scores(card.scores)


@click.command()
@add_campaign_argument
@_add_model_option
@click.option("--out", type=PATH, required=True, help="The adapted model file to write.")
def adapt(campaign: Path, model: Path, out: Path) -> None:
    """Adapt a force model to a worn or replaced tire, from two takes at known loads."""
    from rig.jobs import models

    with show_progress() as progress:
        card = models.adapt(campaign, model, out, progress=progress).card
    mark = " on SIMULATED data" if card.simulated else ""
    click.echo(f"Adapted {card.task} ({card.method}){mark}: {out}\n{card.validation}")
    _print_scores(card.scores)


@click.command()
@add_campaign_argument
@_add_model_option
@click.option("--csv", type=PATH, required=True, help="The table to write.")
@click.option("--per-recording", is_flag=True, help="One answer a recording.")
@add_scheduler_option
def estimate(campaign: Path, model: Path, csv: Path, per_recording: bool) -> None:
    """Run a model over a campaign's recordings."""
    from estimation.force.statuses import OTHER_TIRE, WORN
    from rig.jobs import models

    with show_progress() as progress:
        counts = models.estimate(campaign, model, csv, per_recording=per_recording, progress=progress)
    click.echo(f"Wrote {counts.total()} rows to {csv}")
    print_table(["answer", "rows"], counts.most_common())
    if counts[OTHER_TIRE] or counts[WORN]:
        click.echo("For a worn or another tire, record the protocol reference_takes and run `tirerig adapt`.")


@click.command()
@add_campaign_argument
@_add_model_option
@click.option("--out", type=PATH, help="The directory for tables and plots.")
@add_scheduler_option
def evaluate(campaign: Path, model: Path, out: Path | None) -> None:
    """Score a model against a campaign's known values, with plots."""
    from rig.jobs import models

    with show_progress() as progress:
        evaluation, directory = models.evaluate(campaign, model, out, progress=progress)
    for name, table in evaluation.tables.items():
        click.echo(f"{name}:")
        columns = dict(_convert_labeled(label, table[label].to_numpy()) for label in table.columns)
        print_table(list(columns), zip(*(values.tolist() for values in columns.values()), strict=True))
        click.echo()
    click.echo(evaluation.about)
    _print_scores(evaluation.scores)
    click.echo(f"Tables and plots: {directory}")


def _print_scores(scores: Mapping[str, float]) -> None:
    print_table(["score", "value"], (_convert_labeled(label, value) for label, value in scores.items()))


def _convert_labeled(label: str, value: Any) -> tuple[str, Any]:
    """Convert `value` to the display unit if `label` ends in a load's, a pressure's or a speed's unit."""
    from acquisition.signals import LOAD, PRESSURE, SPEED, convert_for_display

    for signal in (LOAD, PRESSURE, SPEED):
        if str(label).endswith(suffix := f" [{signal.unit}]"):
            value, unit = convert_for_display(value, signal.unit)
            return f"{label.removesuffix(suffix)} [{unit}]", value
    return label, value
