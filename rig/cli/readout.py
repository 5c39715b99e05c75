"""The terminal during a run: the live readout, events, prompts and the operator's keys."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import threading
from collections.abc import Iterator
from queue import SimpleQueue
from typing import TYPE_CHECKING

import click

from rig.child_process import is_terminal
from rig.cli.options import print_table
from rig.control.messages import Action, Command, Prompt
from rig.report.formatting import describe_result, format_clock, format_number, format_unit
from rig.scripting.steps import format_duration

if TYPE_CHECKING:
    from rich.live import Live

    from rig.control.run_record import Run
    from rig.run.monitor import MonitorSnapshot
    from rig.run.request import RunRequest
    from rig.scripting.dry_run import Plan
    from rig.telemetry.status import SignalStatus, Status

_KEY_ACTIONS: dict[str, Action] = {"p": "pause", "c": "continue", "s": "skip", "r": "redo", "q": "stop"}
_KEY_ACTIONS |= {action: action for action in _KEY_ACTIONS.values()}
_KEY_HELP = "Type a letter, then Enter: p pause, c continue, s skip, r redo, q stop, n note."
_EVENT_PREFIXES = {"alarm": "\aALARM: ", "warning": "Warning: "}
_LOG_PERIOD_S = 1.0
_MAX_STEP_ROWS = 400
_TAIL_STEP_ROWS = 10


class Terminal(contextlib.AbstractContextManager["Terminal"]):
    """On a terminal the readout is redrawn in place. Redirected, it is one line per second."""

    def __init__(self) -> None:
        self.commands: SimpleQueue[Command] | None = SimpleQueue() if _has_keyboard() else None
        self._live: Live | None = None
        self._prompt: Prompt | None = None
        self._has_started = self._is_reading_note = False
        self._last_event_number = 0
        self._logged_s = -math.inf

    def __exit__(self, *_: object) -> None:
        self._clear_readout()

    def confirm_start(self, request: RunRequest) -> bool:
        print_plan(request.plan, with_steps=False)
        if request.resumes:
            click.echo(request.describe_resumption())
        question = "The machine will move. Are the guards closed, and is everyone clear?"
        return self.commands is not None and click.confirm(question)

    def show_status(self, status: Status) -> None:
        if not self._has_started:
            self._has_started = True
            self._print_line(
                f"{'SIMULATED ' * status.simulated}{status.run}: {status.protocol}, into {status.campaign}"
            )
            if self.commands:
                self._print_line(_KEY_HELP)
                threading.Thread(target=self._read_keys, args=(self.commands,), daemon=True).start()
        for event in status.events:
            if event.number > self._last_event_number:
                self._last_event_number = event.number
                prefix = _EVENT_PREFIXES.get(event.level, "")
                self._print_line(
                    f"{format_clock(event.time_s)}  {prefix}{_strip_control_characters(event.text)}"
                )
        # Stored before it is printed, because the answer may arrive at once.
        previous_prompt, self._prompt = self._prompt, status.prompt
        if status.prompt and status.prompt != previous_prompt:
            choices = f" [{' / '.join(status.prompt.choices)}]" if status.prompt.choices else ""
            self._print_line(f"\a>>> {_strip_control_characters(status.prompt.text + choices)} (then Enter)")
        if status.prompt or status.outcome or self._is_reading_note:
            self._clear_readout()
        else:
            self._show_readout(
                status, f"  {status.state}{_format_take_count(status)}, {format_duration(status.left_s)} left"
            )

    def show_monitor_snapshot(self, snapshot: MonitorSnapshot) -> None:
        self._show_readout(snapshot, "")

    def _show_readout(self, status: Status | MonitorSnapshot, heading: str) -> None:
        lines = [
            f"{format_clock(status.elapsed_s)}{heading}{'  SIMULATED' * status.simulated}",
            f"measured: {'  '.join(map(_format_signal, status.signals.values()))}",
            *(
                _strip_control_characters(f"{item.task} ({item.model}): {item.text}")
                for item in status.readouts
            ),
        ]
        if is_terminal(sys.stdout):
            self._redraw_readout("\n".join(lines))
        elif status.readouts and status.elapsed_s - self._logged_s >= _LOG_PERIOD_S:
            self._logged_s = status.elapsed_s
            self._print_line(" | ".join(lines))

    def _redraw_readout(self, text: str) -> None:
        from rich.live import Live
        from rich.text import Text

        if not self._live:
            self._live = Live(
                auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
            )
            self._live.start()
        self._live.update(Text(text, style="bold"), refresh=True)

    def _print_line(self, text: str) -> None:
        self._clear_readout()
        click.echo(text)

    def _clear_readout(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def _read_keys(self, commands: SimpleQueue[Command]) -> None:
        for line in _read_typed_lines():
            text, key = line.strip(), line.strip().casefold()
            if self._is_reading_note:
                commands.put(Command("note", text))
                self._is_reading_note = False
            elif self._prompt and _KEY_ACTIONS.get(key) not in ("stop", "pause"):
                commands.put(Command("answer", text, self._prompt.number))
            elif action := _KEY_ACTIONS.get(key):
                commands.put(Command(action))
            elif key in ("n", "note"):
                self._is_reading_note = True
                click.echo("Type the note, then Enter.")
            else:
                click.echo(_KEY_HELP)
        if sys.platform == "win32":  # Ctrl-Z and Enter end the input there, so `q` would be lost.
            commands.put(Command("stop", "the end of input"))


def print_plan(plan: Plan, *, with_steps: bool) -> None:
    protocol = plan.protocol
    click.echo(f"{protocol.name}: {protocol.doc.partition(chr(10))[0]}")
    snapshot = plan.call.snapshot
    click.echo(
        f"Script: {', '.join(map(str, [snapshot.path, *(file.path for file in snapshot.modules.values())]))}"
    )
    for name, text in protocol.echoes.items():
        click.echo(f"  {name} = {text}")
    if with_steps:
        rows = [
            (step.line or "", format_clock(step.start_s), step.take or "", step.text) for step in plan.steps
        ]
        if (omitted_count := len(rows) - _MAX_STEP_ROWS) > 0:
            omitted = slice(_MAX_STEP_ROWS - _TAIL_STEP_ROWS, -_TAIL_STEP_ROWS)
            rows[omitted] = [("", "", "", f"... {omitted_count:,} more steps")]
        print_table(["line", "starts", "take", "step"], rows)
    for warning in dict.fromkeys(plan.warnings):
        click.echo(f"Warning: {warning}")
    click.echo(
        f"Steps: {len(plan.steps)}. Takes: {plan.take_count}. "
        f"Duration: about {format_duration(plan.duration_s)}. "
        f"Disk: about {math.ceil(plan.disk_bytes / 1e6):,} MB."
    )


def print_ending(run: Run) -> None:
    results = [take.result for take in run.takes]
    click.echo(
        f"{run.run} done in {format_duration(run.duration_s)}{' (SIMULATED)' * run.simulated}. "
        f"Takes: {results.count('done')} good, {results.count('rejected')} rejected."
    )
    for result in run.results:
        click.echo(": ".join(describe_result(result)))
    for test in run.tests:
        click.echo(f"{test.name}. Verdict: {test.verdict or 'none'}. {test.reason}")
    for model in run.models:
        click.echo(f"Estimates of {model.name}: {run.directory / model.estimates}")


def _format_take_count(status: Status) -> str:
    """An answer to a prompt can make a script record more takes than the dry run planned."""
    if status.takes_done > status.takes_planned:
        return f", {status.takes_done} takes"
    return f", {status.takes_done} of {status.takes_planned} takes" if status.takes_planned else ""


def _format_signal(item: SignalStatus) -> str:
    full_scale = max(filter(math.isfinite, (*item.limits, item.measured)), key=abs, default=math.nan)
    number = format_number(item.signal, None if item.stale else item.measured, full_scale)
    return f"{item.signal.name} {number} {format_unit(item.signal)}".rstrip()


def _has_keyboard() -> bool:
    """A background job has none: reading the terminal would suspend it."""
    if not is_terminal(sys.stdin):
        return False
    if sys.platform != "win32":
        with contextlib.suppress(OSError):  # It is not this process's controlling terminal.
            return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    return True


def _read_typed_lines() -> Iterator[str]:
    """Read unbuffered, because a blocked thread would hold the buffer's lock at interpreter exit."""
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as keyboard:
        for line in keyboard:
            yield line.decode(sys.stdin.encoding, "replace")


def _strip_control_characters(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
