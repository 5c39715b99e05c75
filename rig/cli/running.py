"""Commands that check and run protocols, monitor a rig, and enter verdicts."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from rig.child_process import is_terminal
from rig.cli.options import (
    PATH,
    add_campaign_argument,
    add_fault_option,
    add_rig_options,
    make_number_option,
    make_seed_option,
    make_set_option,
)

_add_protocol_argument = click.argument("protocol", help="A script, or the name of one.")
_add_pace_option = make_number_option("--pace", help="Simulate at this multiple of real time.")
_add_seed_option = make_seed_option(default=0, help="For rig.random and the simulator.")
_add_publish_option = click.option(
    "--publish",
    multiple=True,
    metavar="ADDRESS",
    help="Send the estimates to udp://, can:// or daq://; may be repeated.",
)
_make_models_option = partial(
    click.option, "--model", "models", type=PATH, multiple=True, help="A model to run live; may be repeated."
)


@click.command()
@_add_protocol_argument
@click.option("--rig", type=PATH, metavar="FILE", help="The rig file.")
@make_set_option("values")
@_add_seed_option
@_make_models_option()
def check(rig: Path | None, **options: Any) -> None:
    """Dry run: a protocol's steps, limits, duration and disk use."""
    _prestart_script_process()
    from rig.cli.readout import print_plan
    from rig.jobs import running

    print_plan(running.check(rig=rig, **options), with_steps=True)
    click.echo(f"Every step is within the limits of {rig or 'the simulator'}.")


@click.command()
@_add_protocol_argument
@click.option("--out", type=PATH, required=True, metavar="CAMPAIGN", help="The campaign to begin or add to.")
@add_rig_options
@make_set_option("values")
@_make_models_option()
@click.option("--resume", is_flag=True, help="Continue after the last completed take.")
@click.option("--allow-rig-change", is_flag=True, help="Resume although the rig file has changed.")
@click.option("--yes", is_flag=True, help="Confirm the start.")
@click.option("--operator", help="Who runs it; by default, the login name.")
@click.option("--tire", help="The tire's identity, if not as in the rig file.")
@_add_pace_option
@add_fault_option
@click.option("--tread-loss", help="Simulate a worn tire, such as 5mm.")
@_add_seed_option
@_add_publish_option
def run(**options: Any) -> None:
    """Check a protocol, then run it and record a campaign."""
    _prestart_script_process()
    from rig.cli.readout import Terminal, print_ending
    from rig.jobs import running

    with Terminal() as terminal:
        record = running.run(
            confirm=terminal.confirm_start, watch=terminal.show_status, commands=terminal.commands, **options
        )
    print_ending(record)


@click.command()
@_make_models_option(required=True)
@add_rig_options
@click.option("--duration", help="Such as 30s; by default, until Ctrl-C.")
@click.option("--csv", type=PATH, help="A table to write the estimates to.")
@_add_pace_option
@_add_publish_option
def monitor(**options: Any) -> None:
    """Show live estimates beside the measured values. It commands nothing."""
    from rig.cli.readout import Terminal
    from rig.jobs import running

    if (
        options["simulate"]
        and options["pace"] is None
        and (is_terminal(sys.stdout) or not options["duration"])
    ):
        options["pace"] = 1.0
    with Terminal() as terminal:
        tables = running.monitor(watch=terminal.show_monitor_snapshot, **options)
    for table in tables:
        click.echo(f"Wrote {table}")


@click.command()
@add_campaign_argument
@click.argument("finding", help="passed, failed or invalid.")
@click.option("--run", help="Such as run002, if several runs have a test.")
@click.option("--test", help="The test's name or number, if a run has several.")
@click.option("--operator", help="Who inspected; by default, the login name.")
@click.option("--note", default="", help="What was found. An amendment needs it as its reason.")
def verdict(**options: Any) -> None:
    """Enter the inspection of a tire whose test has ended, or amend a verdict."""
    from rig.jobs import verdicts

    record = verdicts.inspect(**options)
    for tire_test in record.tests:
        click.echo(f"{record.run}, {tire_test.name}{' (SIMULATED)' * record.simulated}: {tire_test.verdict}.")


def _prestart_script_process() -> None:
    """Call this before the command's own imports, so that both processes load their libraries at once."""
    from rig.scripting.script_process import import_libraries, prestart_process

    prestart_process()
    import_libraries("rig.jobs.running")
