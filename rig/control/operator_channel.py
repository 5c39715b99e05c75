"""Events, prompts and commands between a run and its operator, at a terminal or a console."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from itertools import count
from queue import SimpleQueue
from typing import NamedTuple

from acquisition.errors import RefusedError
from rig.control.messages import Command, Event, Level, Prompt

RECENT_EVENT_COUNT = 100


class _PendingPrompt(NamedTuple):
    prompt: Prompt
    accept_answer: Callable[[str], None]
    default_answer: str


class OperatorChannel:
    """Also the machine's `Operator`. Any thread or signal handler may put into `commands`."""

    def __init__(self, commands: SimpleQueue[Command] | None, *, automatic: bool) -> None:
        """A run with a `commands` queue is attended. With `automatic`, each prompt gets its default."""
        self.commands: SimpleQueue[Command] = commands or SimpleQueue()
        self.automatic = automatic
        self.attended = commands is not None
        self.watched = False  # A console is polling the run.
        self.events: deque[Event] = deque(maxlen=RECENT_EVENT_COUNT)
        self.last_alarm = ""
        self.prompt: Prompt | None = None  # the oldest of the pending prompts
        self._stamp_event: Callable[[str, str], tuple[float, int]] = lambda text, obstacle: (0.0, 0)
        self._store_event: Callable[[Event], None] = lambda event: None
        self._pending_by_topic: dict[str, _PendingPrompt] = {}
        self._event_numbers, self._prompt_numbers = count(1), count(1)

    @property
    def can_answer(self) -> bool:
        return self.attended or self.watched or self.automatic

    def attach_run(
        self, stamp_event: Callable[[str, str], tuple[float, int]], store_event: Callable[[Event], None]
    ) -> None:
        """`stamp_event(text, obstacle)` marks an event in the recording, and returns its time and sample."""
        self._stamp_event, self._store_event = stamp_event, store_event

    def log_event(self, level: Level, text: str, obstacle: str = "") -> None:
        event = Event(next(self._event_numbers), *self._stamp_event(text, obstacle), level, text)
        if level == "alarm":
            self.last_alarm = text
        self.events.append(event)
        self._store_event(event)

    def raise_alarm(self, text: str) -> None:
        self.log_event("alarm", text)

    def ask(
        self,
        name: str,
        text: str,
        answer: Callable[[str], None],
        choices: tuple[str, ...] = (),
        default_answer: str = "",
    ) -> None:
        """Show a prompt, which replaces any pending one for the same `name`, a signal or a topic."""
        prompt = Prompt(next(self._prompt_numbers), text, choices)
        self._pending_by_topic[name] = _PendingPrompt(prompt, answer, default_answer)
        self._update_prompt()

    def withdraw_prompts(self) -> None:
        self._pending_by_topic.clear()
        self._update_prompt()

    def submit_answer(self, prompt_number: int, text: str, author: str = "The operator") -> None:
        """An answer is valid only for the prompt that was displayed when it was given."""
        text = text.strip()
        topics = {pending.prompt.number: topic for topic, pending in self._pending_by_topic.items()}
        if prompt_number not in topics:
            self.log_event("warning", f"The answer {text!r} was for a prompt that is no longer open.")
            return
        prompt, accept_answer, _ = self._pending_by_topic[topics[prompt_number]]
        choices = {choice.casefold(): choice for choice in prompt.choices}
        try:
            if choices and text.casefold() not in choices:
                raise RefusedError(f"Answer one of: {', '.join(prompt.choices)}.")
            accept_answer(choices.get(text.casefold(), text))
        except RefusedError as error:
            self.log_event("warning", str(error))
            return
        del self._pending_by_topic[topics[prompt_number]]
        self._update_prompt()
        self.log_event("note", f"{author} answered {text!r} to: {prompt.text}")

    def answer_automatically(self) -> None:
        for pending in list(self._pending_by_topic.values()):
            self.submit_answer(pending.prompt.number, pending.default_answer, "The simulator")

    def _update_prompt(self) -> None:
        self.prompt = next((pending.prompt for pending in self._pending_by_topic.values()), None)
