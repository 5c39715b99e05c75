"""Estimates how long a run still takes, from its position in a plan."""

from rig.run.resume import ResumePlan
from rig.scripting.dry_run import Plan


def estimate_time_left_s(plan: Plan, step_index: int, step_elapsed_s: float) -> float:
    """Return the planned duration from that position on, without the steps that a resumed run skips."""
    step = plan.steps[min(step_index, len(plan.steps) - 1)]
    spent_s = min(step_elapsed_s, step.duration_s)
    if isinstance(plan, ResumePlan):
        indices = [index for index in plan.remaining_indices if index >= step_index]
        return sum(plan.steps[index].duration_s for index in indices) - spent_s * (step_index in indices[:1])
    return plan.duration_s - step.start_s - spent_s
