"""Options and output that several commands share."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from acquisition.errors import RefusedError
from acquisition.progress import Progress


def _parse_number(_: click.Context, option: click.Parameter, text: str | None) -> float | None:
    from acquisition.quantity_syntax import parse_number

    try:
        return None if text is None else parse_number(text)
    except RefusedError as error:
        raise RefusedError(f"{option.opts[0]}: {error}") from None


def _parse_set_options(_: click.Context, __: click.Parameter, pairs: Iterable[str]) -> dict[str, str]:
    values = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise RefusedError(f"--set {pair} has no value. Write it as --set NAME=VALUE.")
        values[name.strip()] = value.strip()
    return values


PATH = click.Path(path_type=Path)
add_campaign_argument = click.argument("campaign", type=PATH, help="The campaign's directory.")
add_radial_channel_option = click.option("--channel", help="The radial acceleration, if it is not detected.")
add_fault_option = click.option(
    "--fault",
    "faults",
    multiple=True,
    metavar="KIND@TIME",
    help="To simulate, such as burst@20s; may be repeated.",
)
make_number_option = partial(click.option, metavar="NUMBER", callback=_parse_number)
make_seed_option = partial(click.option, "--seed", type=click.IntRange(0, 2**31))
make_set_option = partial(
    click.option,
    "--set",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_parse_set_options,
    help="Change a parameter; may be repeated.",
)


def add_rig_options(command: Callable[..., Any]) -> Callable[..., Any]:
    add_simulate = click.option(
        "--simulate", is_flag=True, help="Use the simulator; with --rig, simulate that file."
    )
    return click.option("--rig", type=PATH, metavar="FILE", help="The rig file.")(add_simulate(command))


def add_scheduler_option(command: Callable[..., None]) -> Callable[..., None]:
    @click.option("--scheduler", metavar="ADDRESS", help="Do the work on this Dask cluster.")
    @wraps(command)
    def run_on_scheduler(scheduler: str | None, **options: Any) -> None:
        from acquisition import parallel

        with parallel.scheduler(scheduler):
            command(**options)

    return run_on_scheduler


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a progress callback that draws bars on a terminal, and otherwise logs one line per stage."""
    if not sys.stderr.isatty():
        logged_stages: set[str] = set()

        def log_stage(stage: str, done: int, total: int) -> None:
            if stage not in logged_stages:
                logged_stages.add(stage)
                click.echo(f"{stage}...", err=True)

        yield log_stage
        return

    import rich.console
    import rich.markup
    import rich.progress

    bars = rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True)
    task_ids: dict[str, rich.progress.TaskID] = {}

    def update_progress(stage: str, done: int, total: int) -> None:
        if done < total:
            if stage not in task_ids:
                task_ids[stage] = bars.add_task(rich.markup.escape(stage))
                bars.start()
            bars.update(task_ids[stage], completed=done, total=total)
        elif stage in task_ids:
            bars.remove_task(task_ids.pop(stage))
            if not task_ids:  # Release the terminal for other output.
                bars.stop()

    try:
        yield update_progress
    finally:
        if task_ids:
            bars.stop()


def print_table(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Print aligned columns as plain text, without truncation to the terminal width."""
    lines = [list(columns), *([_format_cell(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def _format_cell(cell: object) -> str:
    if cell is None or cell != cell:
        return "-"
    text = f"{cell:.5g}" if isinstance(cell, float) else str(cell)
    return "".join(character if character.isprintable() else " " for character in text)
