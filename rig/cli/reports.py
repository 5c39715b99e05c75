"""The command that writes a report."""

from typing import Any

import click

from rig.cli.options import PATH, add_campaign_argument, show_progress


@click.command()
@add_campaign_argument
@click.option("--out", type=PATH, help="The file to write; by default, in the campaign.")
@click.option("--model", "models", type=PATH, multiple=True, help="A model to evaluate; may be repeated.")
def report(**options: Any) -> None:
    """Write a campaign's report as one HTML file."""
    from rig.jobs import reports

    with show_progress() as progress:
        path = reports.report(progress=progress, **options)
    click.echo(f"Wrote {path}")
