"""The `tirerig` command. Each subcommand imports its job when it runs, so that `--help` is quick."""

import atexit
import gc
import sys

import click

from acquisition.errors import TirerigError
from rig.child_process import set_output_encoding
from rig.cli import console, demo, fatigue, files, history, instruments, labels, models, reports, running

_REAL_TIME_COMMANDS = ("run", "monitor", "simulate", "console")  # Rarer collections would pause them longer.


class _CommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # In the order of a campaign's steps, not alphabetically.

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)


def _reduce_garbage_collection() -> None:
    """Save up to a sixth of a short command's time, which goes to collections during imports and at exit."""
    atexit.register(gc.freeze)
    if click.get_current_context().invoked_subcommand not in _REAL_TIME_COMMANDS:
        gc.set_threshold(50_000)


app = _CommandGroup(
    callback=_reduce_garbage_collection,
    help="Drive a tire drum machine, record the tire's signals, and estimate from them.",
    commands=[
        command
        for module in (demo, instruments, running, console, files, labels, models, fatigue, reports, history)
        for command in vars(module).values()
        if isinstance(command, click.Command)
    ],
    context_settings={"show_default": True},
)


def main() -> None:
    set_output_encoding()
    try:
        app(prog_name="tirerig", windows_expand_args=False)  # A note such as "*" or "%TEMP%" stays text.
    except TirerigError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    except ImportError as error:
        from ctypes.util import find_library

        if sys.platform == "win32" and not find_library("msvcp140.dll"):  # Python's installer omits it.
            sys.exit(f"Error: {error}\nInstall the Microsoft Visual C++ Redistributable (vc_redist.x64.exe).")
        raise
