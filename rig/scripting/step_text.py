"""Formats a step for the plan, the status and the event log."""

from acquisition.signals import BUILT_IN_SIGNALS
from rig.scripting import steps
from rig.scripting.step_identity import get_step_identity
from rig.settings import Settings
from rig.settings.signals import AxisSpec


def format_step(step: steps.Step, settings: Settings) -> str:
    """A step with setpoints is shown in each axis's display unit. Any other reads as its stored identity."""
    axes = settings.axes
    match step:
        case steps.Reach(targets):
            return "reach " + ", ".join(
                f"{name} " * (name not in BUILT_IN_SIGNALS) + axis.signal.format_value(targets[name])
                for name, axis in axes.items()
                if name in targets
            )
        case steps.Tolerance(bands):
            return "tolerance: " + ", ".join(
                f"{name} -{format_difference(axes[name], below)} +{format_difference(axes[name], above)}"
                for name, (below, above) in bands.items()
            )
        case steps.Drive():
            return f"{get_step_identity(step)}, by {step.model_name}"
    return get_step_identity(step)


def format_difference(axis: AxisSpec, difference_si: float) -> str:
    return axis.signal.format_value(axis.signal.to_si(0.0) + difference_si)
