"""Executes the operator's commands in the control loop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from acquisition.errors import TirerigError
from rig.control.messages import Action, Command
from rig.control.operator_channel import OperatorChannel
from rig.safety.trips import TripCause, TripError


class InterruptionError(Exception):
    """Raised in the current step when the operator requests pause, skip or redo."""

    def __init__(self, action: Action) -> None:
        super().__init__(action)
        self.action = action


class CommandDispatcher:
    def __init__(self, operator: OperatorChannel, inject_fault: Callable[[str], None]) -> None:
        self.pause_requested = False
        self._allowed_interruptions: tuple[Action, ...] = ()
        self._operator, self._inject_fault = operator, inject_fault

    @contextmanager
    def allow_interruptions(self, *actions: Action) -> Iterator[None]:
        """In this block only `actions` raise `InterruptionError`. A pause waits until it is allowed."""
        previous_actions, self._allowed_interruptions = self._allowed_interruptions, actions
        try:
            yield
        finally:
            self._allowed_interruptions = previous_actions

    def list_allowed_actions(self) -> tuple[Action, ...]:
        """Return those of pause, continue, skip and redo that would have an effect now."""
        immediate_actions = (action for action in self._allowed_interruptions if action != "pause")
        return ("continue" if self.pause_requested else "pause", *immediate_actions)

    def process_commands(self, *, is_stopping: bool) -> None:
        operator = self._operator
        if operator.prompt and operator.automatic:
            operator.answer_automatically()
        while not operator.commands.empty():
            self._execute_command(operator.commands.get(), is_stopping)
        if self.pause_requested and "pause" in self._allowed_interruptions:
            raise InterruptionError("pause")

    def _execute_command(self, command: Command, is_stopping: bool) -> None:
        action, operator = command.action, self._operator
        if action == "answer":
            operator.submit_answer(command.prompt, command.text)
        elif action == "note":
            operator.log_event("note", command.text)
        elif action == "fault":
            try:
                self._inject_fault(command.text)
                operator.log_event("note", f"The operator injected the fault {command.text}.")
            except TirerigError as error:
                operator.log_event("warning", str(error))
        elif is_stopping:
            operator.log_event("info", "The machine is being stopped, and that will not be cut short.")
        elif action == "stop":
            raise TripError(TripCause.OPERATOR, f"Stopped by {command.text or 'the operator'}.")
        elif action in ("pause", "continue"):
            self.pause_requested = action == "pause"
        elif action in self._allowed_interruptions:
            raise InterruptionError(action)
        else:
            operator.log_event("warning", f"There is nothing to {action} now.")
