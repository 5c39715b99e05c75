"""Plans the continuation of a campaign's last run from the snapshot in its record."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import takewhile
from pathlib import Path
from typing import Any

from acquisition.campaign import Campaign, is_campaign
from acquisition.errors import RefusedError
from rig.control import history
from rig.control.resume_replay import Replay, needs_retry, select_conditioning
from rig.control.run_record import CompletedStep, Run
from rig.run.stored_snapshot import (
    RIG_FILE_NAME,
    SCRIPT_FILE_NAME,
    compute_fingerprint,
    load_rig_text,
    load_snapshot,
)
from rig.scripting.dry_run import Plan, compute_plan, load_protocol_info
from rig.scripting.executor import ScriptCall
from rig.scripting.protocol_file import get_shipped_directory
from rig.scripting.snapshot import Snapshot, SourceFile
from rig.settings import Settings

_ADDRESS_KEYS = ("resource", "host", "port", "server", "device")  # of rig.toml; these may change


@dataclass(frozen=True)
class ResumePlan(Plan):
    """The plan of the whole protocol, with what the earlier runs have completed of it."""

    earlier: Run
    replay: Replay

    @property
    def conditioning_s(self) -> float:
        """The duration of the steps that are repeated to condition the tire again."""
        indices = self.replay.conditioning_indices
        return sum(step.duration_s for index, step in enumerate(self.steps) if index in indices)

    @property
    def remaining_indices(self) -> list[int]:
        """The indices of the steps that will be executed: conditioning, retried takes and new steps."""
        completed = self.replay.steps
        return [
            index
            for index in range(len(self.steps))
            if index >= len(completed)
            or index in self.replay.conditioning_indices
            or needs_retry(completed[index])
        ]

    @property
    def remaining_s(self) -> float:
        return sum(self.steps[index].duration_s for index in self.remaining_indices)

    @property
    def remaining_take_count(self) -> int:
        return sum(self.steps[index].take > 0 for index in self.remaining_indices)

    @property
    def remaining_disk_bytes(self) -> int:
        return round(self.disk_bytes * self.remaining_s / self.duration_s)


def find_run_to_resume(directory: Path) -> Run:
    runs = history.runs(Campaign(directory)) if is_campaign(directory) else []
    if not runs:
        raise RefusedError(f"{directory} has no run to resume. Leave out --resume to begin one.")
    if not runs[-1].outcome:
        raise RefusedError(f"{runs[-1].run} in {directory} is still in progress.")
    if runs[-1].outcome == "done":
        raise RefusedError(
            f"{runs[-1].run} in {directory} has finished. Leave out --resume to begin another run."
        )
    return runs[-1]


def make_recorded_call(run: Run, settings: Settings, given: Snapshot | None = None) -> ScriptCall:
    """Return the call that `run` made. `given` supplies what a record lacks: a function, or a path."""
    snapshot = (
        replace(load_snapshot(run, given.path), function=given.function) if given else load_snapshot(run)
    )
    return ScriptCall(snapshot, settings, run.parameters | run.typed_values, run.seed)


def plan_resume(
    campaign: Campaign, earlier: Run, settings: Settings, given: Snapshot | None, values: Mapping[str, str]
) -> ResumePlan:
    """The recorded snapshot is what runs. A `given` script or `values` that differ from it are refused."""
    call = make_recorded_call(earlier, settings, given)
    if given:
        _refuse_changes(earlier, _list_changed_files(earlier, call.snapshot, given))
    plan = compute_plan(call)
    if values:
        _refuse_changes(earlier, _list_changed_values(plan, values))
    plan = replace(plan, protocol=replace(plan.protocol, values=earlier.parameters))
    if compute_fingerprint(plan) != earlier.fingerprint:
        raise RefusedError(
            f"The protocol has changed since {earlier.run}: the same files give other steps, so that "
            "run cannot be resumed. A script must take its random numbers from rig.random."
        )
    journaled = history.read_completed_steps(campaign, earlier)
    completed = history.truncate_after_last_take(journaled)
    if answers := history.list_answers(completed):
        plan = replace(compute_plan(plan.call, answers), protocol=plan.protocol)
    upcoming = [
        CompletedStep(step.line, step.identity, False, None)
        for step in takewhile(lambda step: not step.take, plan.steps[len(completed) :])
    ]
    takes = [take for run in history.list_resumed_runs(campaign, earlier) for take in run.takes]
    end_time = datetime.fromisoformat(earlier.started) + timedelta(seconds=earlier.duration_s)
    replay = Replay(
        completed,
        len(journaled),
        select_conditioning(completed, upcoming),
        frozenset(take.number for take in takes if take.result == "skipped"),
        {
            "resumed_from": earlier.run,
            "interrupted_at": earlier.ended or end_time.isoformat("T", "milliseconds"),
        },
    )
    return ResumePlan(**vars(plan), earlier=earlier, replay=replay)


def check_rig_unchanged(earlier: Run, settings: Settings) -> None:
    """Refuse a rig file that differs from the recorded one in more than comments and addresses."""
    if not (settings.text and (recorded_text := load_rig_text(earlier))):
        return
    recorded, current = (dict(_flatten_table(tomllib.loads(text))) for text in (recorded_text, settings.text))
    changed_keys = [
        key
        for key in recorded | current
        if recorded.get(key) != current.get(key) and key.rpartition(".")[2] not in _ADDRESS_KEYS
    ]
    if changed_keys:
        raise RefusedError(
            f"The rig file has changed since {earlier.run} ({', '.join(changed_keys)}). The recorded one is "
            f"{earlier.directory / RIG_FILE_NAME}. Restore it, or accept the change with --allow-rig-change."
        )


def _flatten_table(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _flatten_table(item, f"{prefix}.{key}".lstrip("."))
    else:
        yield prefix, value


def _list_changed_files(earlier: Run, recorded: Snapshot, given: Snapshot) -> list[str]:
    """Neither a deleted file nor a shipped one that an upgrade has replaced counts as changed."""
    if given.path.resolve() == (earlier.directory / SCRIPT_FILE_NAME).resolve():
        return []
    is_same_shipped_protocol = given.path.parent == get_shipped_directory() and given.path.name == (
        Path(earlier.script_path).name or f"{earlier.protocol}.py"
    )
    changed = [] if is_same_shipped_protocol or given.text == recorded.text else [str(given.path)]
    files = [captured.file for captured in recorded.list_files()]
    return changed + [
        str(file.path) for file in files if file.path.parent != get_shipped_directory() and _is_modified(file)
    ]


def _is_modified(file: SourceFile) -> bool:
    return file.path.is_file() and file.path.read_bytes() != file.content


def _list_changed_values(plan: Plan, values: Mapping[str, str]) -> list[str]:
    """A file parameter may name another path, if the content is the same."""
    recorded = plan.protocol
    given = load_protocol_info(plan.call._replace(values={**(plan.call.values or {}), **values}))
    return [
        f"{name} was {text}"
        for name, text in recorded.values.items()
        if given.values[name] != text
        and not (
            name in recorded.inputs.keys() & given.inputs.keys()
            and Path(given.inputs[name]).read_bytes()
            == plan.call.snapshot.inputs[recorded.inputs[name]].content
        )
    ]


def _refuse_changes(earlier: Run, changes: Sequence[str]) -> None:
    if changes:
        raise RefusedError(
            f"The protocol has changed since {earlier.run} ({', '.join(changes)}). To resume that run "
            f"as it was recorded, give {earlier.directory / SCRIPT_FILE_NAME} as the protocol, without --set."
        )
