"""Executes a script without a machine, to get its snapshot, steps, duration and disk use, or its refusal."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from acquisition.blocks import Floats
from acquisition.errors import RefusedError
from rig.scripting.executor import (
    Endpoint,
    ScriptCall,
    ScriptEnd,
    ScriptError,
    StepRequest,
    Task,
    add_source_location,
    execute_script,
    start_script,
)
from rig.scripting.ideal_machine import IdealMachine, PlannedDrive, PlannedStep
from rig.scripting.protocol_file import ProtocolInfo
from rig.scripting.steps import ModelOutput, Setpoints

MAX_COMPUTING_S = 30.0  # for the whole dry run
_REPORTED_STEP_COUNT, _REPORT_INTERVAL_S = 500, 0.02  # Later steps are reported once per interval.


@dataclass(frozen=True)
class Plan:
    """The result of a dry run. It can be pickled, and running it executes exactly `call`."""

    call: ScriptCall  # with the complete snapshot
    protocol: ProtocolInfo
    steps: list[PlannedStep]
    times_s: Floats
    setpoints: dict[str, Floats]  # by axis, at `times_s` and linear in between; NaN where not set
    measuring_states: list[Setpoints]  # under load, in takes and holds
    duration_s: float  # without repeated takes and the operator's time
    disk_bytes: int
    warnings: list[str]
    drives: list[PlannedDrive]

    @property
    def take_count(self) -> int:
        return sum(step.take > 0 for step in self.steps)


def load_protocol_info(call: ScriptCall) -> ProtocolInfo:
    """Execute only the script's top level, and parse `call.values` if they are given."""
    return _supervise_task(call, _load_info)


def compute_plan(call: ScriptCall, answers: Sequence[str] = ()) -> Plan:
    """Dry-run `call`. `answers` are for its first prompts. Raises `ScriptError` for what would not run."""
    return _supervise_task(call, partial(_simulate_script, answers=answers))


def _supervise_task(call: ScriptCall, task: Task) -> Any:
    """Enforce the time limits from outside, since the script may never return control."""
    timeout_s, line, deadline_s = call.settings.interlocks.script_timeout_s, 0, None
    with closing(start_script(call, task)) as script:
        while isinstance(message := script.receive_message(timeout_s), StepRequest):
            line = message.line
            deadline_s = deadline_s or time.perf_counter() + max(MAX_COMPUTING_S, 3 * timeout_s)
            if time.perf_counter() > deadline_s:
                problem = "the dry run takes too long. Use rig.hold in place of time.sleep."
                raise ScriptError(add_source_location(call.snapshot, line, problem))
    if message is None:
        problem = (
            f"{'after this line, ' * bool(line)}the script ran for {timeout_s:g} s without a step "
            "(interlocks.script_timeout). Does it never end?"
        )
        raise ScriptError(add_source_location(call.snapshot, line, problem))
    if message.error:
        raise ScriptError(message.error, message.original)
    if isinstance(message.result, Plan):
        return replace(message.result, call=call._replace(snapshot=script.snapshot))
    if message.result is None:
        raise ScriptError(add_source_location(call.snapshot, 0, "it exits before its protocol is defined."))
    return message.result


def _load_info(call: ScriptCall, parent: Endpoint) -> ScriptEnd:
    infos = []

    def keep_info(info: ProtocolInfo) -> None:
        infos.append(info)
        raise SystemExit

    return execute_script(call, parent, keep_info)._replace(result=next(iter(infos), None))


def _simulate_script(call: ScriptCall, parent: Endpoint, answers: Sequence[str]) -> ScriptEnd:
    machine, infos, refusals = IdealMachine(call.settings, answers), list[ProtocolInfo](), list[ScriptEnd]()
    next_report_s = 0.0

    def get_reply(message: ProtocolInfo | StepRequest | ScriptEnd) -> object:
        nonlocal next_report_s
        if isinstance(message, ProtocolInfo):
            infos.append(message)
            return None
        if isinstance(message, ScriptEnd):
            refusals.append(message)
        elif not refusals:
            is_output = isinstance(message.step, ModelOutput)
            is_early_step = len(machine.steps) < _REPORTED_STEP_COUNT and not is_output
            if is_early_step or time.perf_counter() > next_report_s:
                parent.send(StepRequest(None, message.line))  # Resets the supervisor's timeout.
                next_report_s = time.perf_counter() + _REPORT_INTERVAL_S
            try:
                return isinstance(message.step, bool) or machine.execute_step(message.step, message.line)
            except RefusedError as error:
                refusals.append(ScriptEnd(add_source_location(call.snapshot, message.line, error), error))
        raise SystemExit  # The refusal is reported even if the script catches this.

    ended = execute_script(call, parent, get_reply)
    if refusals or ended.error or not infos:
        return next(iter(refusals), ended)
    machine.finish()
    times_s, *columns = np.array(machine.profile, dtype=float).T
    plan = Plan(
        call,
        infos[0],
        machine.steps,
        times_s,
        dict(zip(call.settings.axes, columns, strict=True)),
        machine.measuring_states,
        machine.time_s,
        round(machine.disk_bytes),
        machine.warnings,
        machine.drives,
    )
    return ScriptEnd(result=plan)
