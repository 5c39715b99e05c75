"""Commands that find a tire's runs and compare them."""

import os
from pathlib import Path
from typing import Any

import click

from acquisition.errors import FailedError
from rig.cli.options import PATH, add_radial_channel_option, print_table, show_progress

_FILTER_HELP = "The name or a part of it, in any case."


@click.command()
@click.argument("directory", type=PATH, help="Searched for campaigns, at any depth.")
@click.option("--tire", help=_FILTER_HELP)
@click.option("--operator", help=_FILTER_HELP)
@click.option("--protocol", help=_FILTER_HELP)
@click.option("--verdict", help=_FILTER_HELP)
@click.option("--since", help="The first day, such as 2026-03-01.")
@click.option("--until", help="The last day.")
@click.option("--state", help="done, stopped, failed, interrupted, running, imported; or '300 kgf; 200 kPa'.")
@click.option("--csv", type=PATH, help="Also write the table to this file.")
def find(csv: Path | None, **options: Any) -> None:
    """List runs by tire, operator, protocol, date, verdict and state."""
    from acquisition.output_paths import check_output_path
    from acquisition.tables.csv_writer import write_csv
    from rig.jobs import finding

    if csv:
        check_output_path(csv, "--csv")
    errors: list[str] = []
    runs = finding.find(on_error=errors.append, **options)
    table = finding.tabulate_runs(runs)
    if runs:
        print_table(*table)
    if csv:
        write_csv(csv, *table)
    click.echo(f"Runs: {len(runs)}. Campaigns: {len({run.campaign for run in runs})}.")
    if errors:
        raise FailedError("\n".join(["The list may be incomplete.", *errors]))


@click.command()
@click.argument("campaigns", type=PATH, nargs=-1, required=True, help="The first is the reference.")
@click.option("--tire", help="Search these directories for this tire's runs.")
@click.option("--out", type=PATH, default="comparison.html", help="The HTML page.")
@click.option("--csv", type=PATH, help="Also write the differences to this file.")
@click.option("--units", help="Such as lbf,psi, in place of `tirerig units`.")
@add_radial_channel_option
def compare(units: str | None, **options: Any) -> None:
    """Compare campaigns at matching states, as a table and a page."""
    from acquisition import display_units
    from rig.jobs import comparing

    if units is not None:
        os.environ[display_units.ENVIRONMENT_VARIABLE] = " ".join(
            display_units.parse_display_units(units).values()
        )
    with show_progress() as progress:
        result = comparing.compare(progress=progress, **options)
    print_table(*comparing.tabulate_specimens(result.specimens))
    click.echo()
    print_table(*result.table)
    click.echo("\n".join(["", *result.notes, f"Wrote {result.page}"]))
