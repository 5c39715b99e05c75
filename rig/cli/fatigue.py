"""The command that counts load cycles."""

from typing import Any

import click

from rig.cli.options import (
    PATH,
    add_campaign_argument,
    add_scheduler_option,
    make_number_option,
    print_table,
    show_progress,
)


@click.command()
@add_campaign_argument
@click.option("--channel", required=True, help="The channel to count. All numbers are in its unit.")
@click.option("--csv", type=PATH, help="A table to write, with a row for each cycle.")
@click.option("--classes", type=int, help="Round the values to this many classes.")
@make_number_option("--width", help="The width of a class.")
@make_number_option("--offset", help="The lower edge of the first class.")
@make_number_option("--hysteresis", default="0", help="Leave out ranges up to this.")
@click.option("--second-pass", is_flag=True, help="Close the residue, instead of counting half cycles.")
@make_number_option("--slope", default="5", help="k of the Wöhler curve N = K * amplitude^-k.")
@make_number_option("--constant", default="1e7", help="K of the Wöhler curve.")
@click.option("--out", type=PATH, help="The directory for plots and sums.")
@add_scheduler_option
def rainflow(slope: float, constant: float, **options: Any) -> None:
    """Count a channel's load cycles, and sum their fatigue damage."""
    from rig.jobs import fatigue

    with show_progress() as progress:
        result = fatigue.rainflow(slope=slope, constant=constant, progress=progress, **options)
    print_table(
        ["recording", "duration_s", "cycles", "largest_range", "damage"],
        ((*summary[:2], f"{summary.cycles:.15g}", *summary[3:]) for summary in result.recordings),
    )
    unit = result.unit or "the channel's unit"
    click.echo(f"Wöhler curve: N = {constant:g} * amplitude^-{slope:g}, in {unit}")
    click.echo(f"Cycles: {result.cycles:.15g}")
    click.echo(f"Damage: {result.damage:.9g}{' (SIMULATED)' if result.simulated else ''}")
    click.echo(f"Plots and sums: {result.output_directory}")
