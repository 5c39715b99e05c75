"""Commands that set up or simulate a rig."""

import contextlib
import math
import sys
import time
from pathlib import Path
from typing import Any

import click

from acquisition.errors import FailedError, RefusedError
from rig.child_process import is_terminal
from rig.cli.options import PATH, add_fault_option, make_seed_option, print_table

_LINK_KINDS = click.Choice(["scpi", "scpi-serial", "modbus", "modbus-rtu", "opcua"])
_add_rig_option = click.option("--rig", type=PATH, default="rig.toml", metavar="FILE", help="The rig file.")


@click.command()
@click.argument("directory", type=PATH, metavar="DIR", help="The laboratory's directory.")
@click.option("--rolling-resistance", is_flag=True, help="Add the drum diameter, spindle_force and ambient.")
def init(directory: Path, rolling_resistance: bool) -> None:
    """Write a commented rig.toml and copies of the shipped protocols."""
    from rig.jobs import instruments

    written = instruments.init(directory, rolling_resistance=rolling_resistance)
    for path in written:
        click.echo(f"Wrote {path}")
    if directory / "rig.toml" not in written:
        click.echo("Files that were already there are unchanged.")
    click.echo(
        f"Next: edit {directory / 'rig.toml'}, then run: tirerig doctor --rig {directory / 'rig.toml'}"
    )


@click.command()
@click.option("--out", type=PATH, required=True, metavar="DIR", help="Receives rig.toml and truth.csv.")
@add_fault_option
@click.option("--no-watchdog", is_flag=True, help="A machine that has none.")
@click.option("--link", type=_LINK_KINDS, default="scpi", help="The link that rig.toml uses.")
@click.option("--rate", default="10 kHz", help="The DAQ's rate in rig.toml.")
@click.option("--mains", default="50 Hz", help="The frequency of the hum.")
@click.option("--diameter", default="680 mm", help="Of the tire.")
@click.option("--inverted", is_flag=True, help="The sensor is upside down.")
@make_seed_option(default=0, help="Of all noise.")
@click.option("--rig", type=PATH, metavar="FILE", help="Serve this rig file's links, signals and channels.")
def simulate(no_watchdog: bool, diameter: str, inverted: bool, **options: Any) -> None:
    """Serve the simulated machine and DAQ on this PC, in real time."""
    from acquisition import units
    from rig.jobs import instruments
    from rig.simulator import Tire
    from rig.worker import reduce_interpreter_pauses

    tire = Tire(units.to_si(diameter, "length", "--diameter"), polarity=-1 if inverted else 1)
    served = instruments.simulate(watchdog=not no_watchdog, tire=tire, **options)
    # A link's reply must not wait for the interpreter behind the DAQ's synthesis.
    with contextlib.suppress(KeyboardInterrupt), served as served_rig, reduce_interpreter_pauses():
        click.echo(
            f"SIMULATED rig listening. Use it with --rig {served_rig.rig_file}, and end it with Ctrl-C."
        )
        while True:
            time.sleep(1)


@click.command()
@_add_rig_option
@click.option("--watch", is_flag=True, help="Show raw and scaled values side by side, until Ctrl-C.")
@click.option("--duration", help="End --watch after this long, such as 10s.")
def doctor(rig: Path, watch: bool, duration: str | None) -> None:
    """Check the links, the guard's path, the values and the channels, without moving anything."""
    from rig.jobs import instruments

    if watch:
        _watch_values(rig, duration)
        return
    if duration:
        raise RefusedError("--duration is for --watch only.")
    findings = instruments.doctor(rig)
    print_table(["result", "part", "finding"], findings)
    if failed := [finding.part for finding in findings if finding.result == "FAILED"]:
        raise FailedError(f"The rig is not ready: see {', '.join(dict.fromkeys(failed))}.")


def _watch_values(rig: Path, duration: str | None) -> None:
    from rich.console import Console

    from acquisition import units
    from rig.jobs import instruments

    deadline_s = time.monotonic() + (
        units.to_si(duration, "duration", "--duration") if duration else math.inf
    )
    with contextlib.suppress(KeyboardInterrupt), contextlib.closing(instruments.watch_values(rig)) as samples:
        for rows in samples:
            Console().clear()  # Only on a terminal.
            print_table(["source", "name", "location", "raw", "scaled", "value"], rows)
            click.echo()
            if time.monotonic() >= deadline_s:
                break
            time.sleep(0.3 if is_terminal(sys.stdout) else 1.0)


@click.command()
@click.argument("channel", help="The DAQ channel's name.")
@_add_rig_option
@click.option("--points", type=PATH, metavar="TABLE", help="With the columns reference and output.")
@click.option("--reference", "references", multiple=True, help="A value to apply, such as 100kgf; repeat it.")
@click.option("--by", default="", help="Who calibrates, for the record.")
@click.option("--standard", default="", help="What gives the reference values, for the record.")
@click.option("--apply", is_flag=True, help="Put the result into the rig file.")
@click.option("--accept-large-change", is_flag=True, help="Apply a change of over 5% without asking.")
def calibrate(rig: Path, apply: bool, accept_large_change: bool, **options: Any) -> None:
    """Fit a channel to reference points, and store the record."""
    from rig.jobs import instruments

    result, record_path = instruments.calibrate(
        rig,
        wait=lambda text: click.prompt(text, "", prompt_suffix=" Press Enter. ", show_default=False),
        apply=apply,
        confirm_change=lambda description: accept_large_change or _confirm_change(description),
        **options,
    )
    rows = [(*point, error) for point, error in zip(result.points, result.errors, strict=True)]
    print_table([f"reference [{result.unit}]", "output [V]", f"error [{result.unit}]"], rows)
    for key, value in result.rig_file_values.items():
        click.echo(f'{key} = "{value}"')
    click.echo(result.describe_change())
    click.echo(f"Largest error: {result.max_error_fraction:.2%} of the span. Record: {record_path}")
    click.echo(f"Applied to {rig}." if apply else f"{rig} is unchanged: --apply puts the result into it.")


def _confirm_change(description: str) -> bool:
    """Require a typed word, so that neither a surplus Enter nor a piped `y` confirms."""
    prompt = f"{description}\nThat is a large change. If the references are right, type apply"
    try:
        return bool(click.prompt(prompt, "", show_default=False).strip().casefold() == "apply")
    except click.Abort:
        return False
