"""The pytest fixture `simulated_rig`, with which a laboratory tests its own protocols."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:  # pytest imports this module for every project, so it must import quickly.
    from acquisition.campaign import Campaign, PathInput
    from acquisition.recording import Recording
    from rig.control.messages import Command, Outcome
    from rig.control.run_record import Run
    from rig.settings import Settings
    from rig.simulator import Simulation
    from rig.simulator.plant import State
    from rig.telemetry.status import Status


@dataclass(frozen=True)
class Trial:
    run: Run  # the record: outcome, takes, events, gaps, verdict
    campaign: Campaign
    truth: list[State]  # the simulated machine's true state, every 20 ms
    simulation: Simulation

    @property
    def takes(self) -> list[Recording]:
        """The recording of each attempt at a take in this run."""
        return [
            recording
            for recording in self.campaign.list_recordings()
            if recording.run == self.run.run and recording.role in ("take", "check")
        ]


class SimulatedRig:
    def __init__(self, campaign_directory: Path) -> None:
        self.campaign_directory = campaign_directory

    def run(
        self,
        protocol: PathInput | Callable[..., object],
        *,
        expect: Outcome | None = "done",
        rig: PathInput | Settings | None = None,
        faults: Iterable[str] = (),
        commands: Mapping[float, Command | str] | None = None,
        answers: Sequence[str] | None = None,
        watchdog: bool = True,
        seed: int = 0,
        **options: Any,
    ) -> Trial:
        """Run a protocol on a new simulated machine, as fast as possible, into this test's campaign.

        A protocol that the dry run refuses raises `RefusedError`.

        Args:
            expect: the test fails unless the run has this outcome. None accepts any outcome.
            rig: a rig file whose limits, axes and channels are simulated. Its addresses are never used.
            faults: such as `burst@20s`.
            commands: the operator's, by the time in seconds, such as `{20: "pause", 40: "continue"}`.
            answers: to the prompts, in order. Without them, each prompt gets its default.
            options: for `rig.jobs.running.run`, such as `values`, `models` or `resume`.
        """
        from acquisition.campaign import Campaign
        from rig import settings
        from rig.control.messages import Command
        from rig.jobs import running
        from rig.simulator import Simulation

        rig_settings = (
            rig if rig is None or isinstance(rig, settings.Settings) else settings.load_settings(rig)
        )
        simulation = Simulation(rig_settings, faults=faults, seed=seed, watchdog=watchdog)
        truth: list[State] = []
        queue: SimpleQueue[Command] = SimpleQueue()
        scheduled = deque(sorted((commands or {}).items(), key=lambda item: item[0]))
        remaining_answers, answered_prompts = deque(answers or ()), {0}

        def observe_state(state: State) -> None:
            truth.append(state)
            while scheduled and scheduled[0][0] <= state.time_s:
                command: Any = scheduled.popleft()[1]
                queue.put(command if isinstance(command, Command) else Command(command))

        def answer_prompt(status: Status) -> None:
            if answers is not None and status.prompt and status.prompt.number not in answered_prompts:
                answered_prompts.add(status.prompt.number)
                if remaining_answers:
                    queue.put(Command("answer", remaining_answers.popleft(), status.prompt.number))
                else:
                    queue.put(Command("stop", "no answer"))

        simulation.plant.watchers.append(observe_state)
        options |= {"yes": answers is None, "confirm": lambda request: True}
        options |= {"commands": queue, "watch": answer_prompt}
        try:
            run = running.run(protocol, self.campaign_directory, simulate=simulation, seed=seed, **options)
        except running.RunFailedError as error:
            run = error.run
        if expect and run.outcome != expect:
            pytest.fail(f"The run's outcome is {run.outcome}, not {expect}. {run.reason}")
        return Trial(run, Campaign(self.campaign_directory), truth, simulation)


@pytest.fixture
def simulated_rig(tmp_path: Path) -> SimulatedRig:
    """Runs protocols on the simulator: `simulated_rig.run("my_protocol.py", faults=["burst@20s"])`."""
    return SimulatedRig(tmp_path / "campaign")
