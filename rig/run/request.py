"""Everything that is fixed before a run starts, and the checks on it that need no instrument."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from acquisition.errors import RefusedError
from learning.compatibility import find_identity_conflict, find_range_conflicts
from learning.model_file import Model
from rig.control.resume_replay import Replay
from rig.run.resume import ResumePlan
from rig.scripting.dry_run import Plan
from rig.scripting.executor import ScriptCall
from rig.scripting.steps import format_duration

if TYPE_CHECKING:
    from rig.telemetry.outputs.destinations import Destination


@dataclass(frozen=True)
class RunRequest:
    plan: Plan
    campaign_directory: Path
    operator: str
    tire: str
    models: Mapping[str, Model]  # by display name
    ticket: str = ""
    destinations: Sequence[Destination] = ()  # of the estimates

    @property
    def call(self) -> ScriptCall:
        return self.plan.call

    @property
    def resumes(self) -> str:
        """The name of the run that this one continues, or ""."""
        return self.plan.earlier.run if isinstance(self.plan, ResumePlan) else ""

    @property
    def replay(self) -> Replay:
        return self.plan.replay if isinstance(self.plan, ResumePlan) else Replay()

    def describe_resumption(self) -> str:
        """Return a sentence for the confirmation, or "" if the run resumes nothing."""
        if not isinstance(plan := self.plan, ResumePlan):
            return ""
        conditioning = f", including {format_duration(plan.conditioning_s)} of repeated conditioning"
        return (
            f"This resumes {self.resumes}: {plan.remaining_take_count} of {plan.take_count} takes and about "
            f"{format_duration(plan.remaining_s)} remain{conditioning if plan.conditioning_s else ''}."
        )


def check_model_identities(models: Mapping[str, Model], tire: str, sensor: str) -> None:
    for name, model in models.items():
        if conflict := find_identity_conflict(model.card, tire, sensor):
            raise RefusedError(f"{name}: {conflict}")


def check_model_ranges(models: Mapping[str, Model], plan: Plan) -> list[str]:
    """Refuse a model whose range has none of the plan's states. Return a warning for one that lacks some."""
    warnings = []
    for name, model in models.items():
        conflicts = [find_range_conflicts(model.card, state) for state in plan.measuring_states]
        causes = "; ".join(list(dict.fromkeys(cause for state in conflicts for cause in state))[:3])
        if conflicts and all(conflicts):
            raise RefusedError(f"{name} would give no estimate in any state of the protocol: {causes}.")
        if causes:
            warnings.append(f"{name} will give no estimate in some states: {causes}.")
    return warnings


def check_disk_space(request: RunRequest) -> None:
    directory, reserve_mb = request.campaign_directory, request.call.settings.recording.reserve_mb
    existing = next(path for path in (directory, *directory.parents) if path.exists())
    free_bytes = shutil.disk_usage(existing).free
    plan = request.plan
    required_bytes = plan.remaining_disk_bytes if isinstance(plan, ResumePlan) else plan.disk_bytes
    if required_bytes + reserve_mb * 1e6 > free_bytes:
        raise RefusedError(
            f"The run needs about {required_bytes / 1e6:,.0f} MB and a reserve of {reserve_mb:,} MB, but the "
            f"disk of {directory} has {free_bytes / 1e6:,.0f} MB free. Free some space, or use rig.snapshots."
        )
