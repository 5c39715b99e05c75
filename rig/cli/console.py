"""The command that serves the operator's page."""

import sys
from typing import Any

import click

from rig.child_process import is_terminal
from rig.cli.options import PATH, add_rig_options


@click.command()
@add_rig_options
@click.option("--data", type=PATH, default=".", metavar="DIR", help="The directory of campaigns and models.")
@click.option("--protocols", type=PATH, metavar="DIR", help="The directory of your protocols.")
@click.option("--port", type=click.IntRange(0, 65535), help="8470 if it is free; 0 for any.")
@click.option("--browser/--no-browser", default=True, help="Open the page, if started from a terminal.")
def console(simulate: bool, browser: bool, **options: Any) -> None:
    """Serve the operator's page on this PC."""
    import threading
    import webbrowser

    from rig.console.server import serve

    def announce_address(address: str) -> None:
        mark = "SIMULATED console" if simulate else "Console"
        click.echo(f"{mark}: {address}\nCtrl-C closes the console. A run in progress continues.")
        if browser and is_terminal(sys.stdout):
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    serve(simulate=simulate, announce=announce_address, **options)
