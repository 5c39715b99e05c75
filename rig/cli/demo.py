"""The `demo` command."""

import sys
from pathlib import Path

import click

from rig.child_process import is_terminal
from rig.cli.options import PATH, print_table, show_progress

_TERMINAL_PACE = 8.0


@click.command()
@click.option("--out", type=PATH, help="A new directory; by default, tirerig-demo.")
def demo(out: Path | None) -> None:
    """The whole job on the simulator, from protocol to live force."""
    from rig.cli.readout import Terminal
    from rig.jobs import demo

    with Terminal() as terminal, show_progress() as progress:
        terminal.commands = None  # Disable keyboard commands.
        pace = _TERMINAL_PACE if is_terminal(sys.stdout) else None
        result = demo.demo(out, pace=pace, say=click.echo, watch=terminal.show_status, progress=progress)
    click.echo("\nLive force against the load cell, at a pressure and speed never trained on (SIMULATED):")
    print_table(
        ["score", "value"], [("revolutions answered", result.live.counts["ok"]), *result.live.scores.items()]
    )
    click.echo(f"\nPlot:     {result.plot}\nReport:   {result.report}")
    click.echo(f"Campaign: {result.campaign}\nModel:    {result.model}")
