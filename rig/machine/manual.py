"""An axis that the operator sets, or a signal that the operator enters, at a prompt."""

from math import isnan, nan

from acquisition.errors import RefusedError
from rig.machine.interface import MachineError, Operator
from rig.settings.signals import SignalSpec

_STOP_INSTRUCTIONS = {
    "load": "Lift the tire off the drum",
    "pressure": "Shut the air supply",
    "speed": "Stop the drum",
}


class ManualSignal:
    def __init__(self, spec: SignalSpec, operator: Operator | None) -> None:
        self.value = nan  # As last entered.
        self.is_stopped: bool | None = None  # Lifted, shut or stationary, as the operator confirmed.
        self._signal, self._name, self._operator = spec.signal, spec.name, operator
        self._is_latched = False
        self._prompt: tuple[str, object] | None = None  # The open prompt's text and a unique token.

    @property
    def is_waiting(self) -> bool:
        return self._prompt is not None

    def request_setpoint(self, value: float) -> None:
        if not self._is_latched:
            target = self._signal.format_value(value)
            text = (
                f"Set the {self._name} to {target}. Then type the value shown, or nothing if it is {target}."
            )
            self._prompt_operator(text, value, is_stop=self._name in ("load", "speed") and not value)

    def request_entry(self) -> None:
        previous = "unknown" if isnan(self.value) else self._signal.format_value(self.value)
        unit = self._signal.displayed.unit
        text = f"Type the {self._name} with its unit ({unit}), or nothing to leave it {previous}."
        self._prompt_operator(text, self.value, is_stop=False)

    def stop(self) -> None:
        if not (self._is_latched or (self.is_stopped and not self.is_waiting)):
            instruction = _STOP_INSTRUCTIONS[self._name]
            self._get_operator().raise_alarm(f"{instruction} NOW.")
            expected = self.value if self._name == "pressure" else 0.0
            self._prompt_operator(
                f"{instruction}, then confirm with an empty answer.", expected, is_stop=True
            )
        self._is_latched = True

    def release_latch(self) -> None:
        self._is_latched = False

    def _prompt_operator(self, text: str, expected: float, *, is_stop: bool) -> None:
        operator = self._get_operator()
        if self._prompt and self._prompt[0] == text:  # A repeated command keeps the open prompt.
            return
        self._prompt = prompt = text, object()
        self.is_stopped = None

        def accept_answer(answer: str) -> None:
            value = self._signal.parse_value(answer, f"The {self._name}") if answer.strip() else expected
            if value < 0 and self._name in _STOP_INSTRUCTIONS:
                raise RefusedError(f"The {self._name} is {answer.strip()}, but cannot be negative.")
            if self._prompt is prompt:  # A late answer to an earlier prompt confirms nothing.
                self.value, self.is_stopped = value, is_stop and (self._name == "pressure" or not value)
                self._prompt = None

        operator.ask(self._name, text, accept_answer)

    def _get_operator(self) -> Operator:
        if not self._operator:
            raise MachineError(f"The {self._name} is set by hand, and there is no operator to prompt.")
        return self._operator
