"""The states of a run, and the allowed transitions between them."""

from enum import StrEnum


class State(StrEnum):
    STARTING = "starting"  # connected and recording; nothing has moved
    HOLDING = "holding"
    MOVING = "moving"
    SETTLING = "settling"
    RECORDING = "recording"
    ASKING = "asking"
    PAUSED = "paused"  # unloaded, with the drum stopped
    STOPPING = "stopping"
    AT_REST = "at rest"  # confirmed by feedback
    UNKNOWN = "unknown"  # a stop was not confirmed


_ACTIVE_STATES = {State.HOLDING, State.MOVING, State.SETTLING, State.RECORDING, State.ASKING}

TRANSITIONS: dict[State, set[State]] = {
    State.STARTING: {State.HOLDING, State.STOPPING},
    **dict.fromkeys(_ACTIVE_STATES, _ACTIVE_STATES | {State.PAUSED, State.STOPPING}),
    State.PAUSED: {State.MOVING, State.STOPPING},
    State.STOPPING: {State.AT_REST, State.UNKNOWN},
    State.AT_REST: set(),  # Nothing restarts by itself.
    State.UNKNOWN: set(),
}
