"""Checks a protocol, runs it, and monitors a rig with a model."""

from __future__ import annotations

import getpass
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from acquisition import units
from acquisition.campaign import Campaign, PathInput, check_campaign_directory, is_campaign
from acquisition.errors import FailedError, RefusedError
from acquisition.output_paths import check_output_path
from learning.model_file import Model, load_model
from rig import settings as rig_file
from rig.control import history
from rig.control.messages import Command
from rig.control.run_record import Run
from rig.run import resume as resuming
from rig.run.host import list_host_warnings
from rig.run.request import RunRequest, check_disk_space, check_model_identities, check_model_ranges
from rig.run.resume import ResumePlan
from rig.run.stored_snapshot import load_rig_text
from rig.scripting import dry_run, parameters, protocol_file, script_process
from rig.scripting.dry_run import Plan
from rig.scripting.executor import ScriptCall
from rig.scripting.protocol_file import ProtocolInfo
from rig.scripting.snapshot import Function, Snapshot
from rig.settings import Settings

if TYPE_CHECKING:
    from rig.machine.instruments import Backend
    from rig.run.monitor import MonitorSnapshot
    from rig.simulator import Simulation
    from rig.telemetry.outputs.iterator import EstimateIterator
    from rig.telemetry.status import Status

RigInput = PathInput | Settings | None
AnyPlan = TypeVar("AnyPlan", bound=Plan)


class RunFailedError(FailedError):
    """A run that started and did not end as done. Its data is kept."""

    def __init__(self, status: Status, run: Run) -> None:
        can_resume = bool(status.takes_done and status.takes_pending)
        hint = " With --resume it continues after the completed takes." * can_resume
        super().__init__(f"{status.run} {status.outcome}. {status.reason}{hint}")
        self.run = run


def describe_protocol(protocol: PathInput | Function) -> ProtocolInfo:
    """Return a protocol's name, docstring and parameters. Only the file's top level is executed."""
    return dry_run.load_protocol_info(ScriptCall(_read_script(protocol, None), _load_settings(None)))


def check(
    protocol: PathInput | Function,
    rig: RigInput = None,
    values: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    models: Sequence[PathInput] = (),
) -> Plan:
    """Dry-run a protocol against the limits of a rig file, or else the simulator's.

    What would not run is refused with its line. Pass the result to `run` to execute exactly what was checked.

    Args:
        values: for the parameters, each a value or its text.
        models: files of models whose trained ranges are compared with the plan.
    """
    call = ScriptCall(_read_script(protocol, rig), _load_settings(rig), _format_values(values), seed)
    return _add_model_warnings(dry_run.compute_plan(call), _load_models(models))


def check_resume(
    campaign: PathInput,
    rig: RigInput = None,
    *,
    protocol: PathInput | Function | None = None,
    values: Mapping[str, Any] | None = None,
    models: Sequence[PathInput] = (),
    allow_rig_change: bool = False,
) -> ResumePlan:
    """Dry-run the continuation of a campaign's last run from the files in its record.

    `rig` defaults to the recorded rig file. A `rig`, `protocol` or `values` that differs is refused.
    """
    earlier = resuming.find_run_to_resume(Path(campaign).absolute())
    given = None if protocol is None else _read_script(protocol, rig)
    settings = _load_recorded_settings(earlier) if rig is None else _load_settings(rig)
    if not allow_rig_change:
        resuming.check_rig_unchanged(earlier, settings)
    plan = resuming.plan_resume(Campaign(campaign), earlier, settings, given, _format_values(values))
    return _add_model_warnings(plan, _load_models(models))


def compute_updated_plan(campaign: PathInput, run_name: str) -> Plan:
    """Dry-run a run's recorded snapshot with the answers that its operator has given so far."""
    opened = Campaign(campaign)
    record = history.get_run(opened, run_name)
    call = resuming.make_recorded_call(record, _load_recorded_settings(record))
    return dry_run.compute_plan(call, history.list_answers(history.read_completed_steps(opened, record)))


def run(
    protocol: PathInput | Function | Plan,
    out: PathInput,
    *,
    rig: RigInput = None,
    simulate: bool | Simulation = False,
    values: Mapping[str, Any] | None = None,
    models: Sequence[PathInput] = (),
    operator: str | None = None,
    tire: str | None = None,
    pace: float | None = None,
    faults: Sequence[str] = (),
    tread_loss: str | None = None,
    seed: int = 0,
    resume: bool = False,
    allow_rig_change: bool = False,
    yes: bool = False,
    confirm: Callable[[RunRequest], bool] | None = None,
    watch: Callable[[Status], object] | None = None,
    commands: SimpleQueue[Command] | None = None,
    ticket: str = "",
    publish: Sequence[str | EstimateIterator] = (),
) -> Run:
    """Check a protocol and run it into the campaign `out`. However it ends, the machine is brought to rest.

    Raises `RefusedError` if nothing was moved or written, and `RunFailedError` unless the run ends as done.

    Args:
        protocol: a script, a name, or a plan from `check` or `check_resume`, which is run as it was checked.
        rig: the rig file. With `simulate` it is simulated, and its addresses are never used.
        simulate: True, or a `Simulation` of your own, which is then used as it is.
        models: files of models to run live. Their estimates are stored in the run's directory.
        pace: of the simulator, as a multiple of real time. Without one it runs as fast as it can.
        faults: for the simulator, such as `burst@20s`.
        tread_loss: of the simulated tire, such as `5 mm`. It is recorded in the run's rig file.
        resume: continue the campaign's last run after its last completed take, from the recorded files.
        allow_rig_change: resume although the rig file differs from the recorded one.
        yes: confirms the start, and lets the simulator answer the prompts.
        confirm: called instead, if `yes` is not given. A new simulated run needs neither.
        watch: called with the status ten times a second and with each estimate, on another thread.
        commands: the operator's. Giving this queue means that someone is present to answer prompts.
        ticket: shown in the status. With one, every prompt waits for a console's answer.
        publish: where to send the models' estimates, such as `udp://127.0.0.1:5005`.
    """
    from rig.control.operator_channel import OperatorChannel
    from rig.run.launch import launch_run
    from rig.telemetry.outputs.destinations import parse_destinations

    destinations = parse_destinations(publish, len(models))
    out, rig = Path(out).absolute(), _select_rig(rig, simulate, pace, faults)
    if isinstance(protocol, Plan):
        plan = _validate_plan(protocol, out, rig, is_modified=bool(values or resume))
    elif resume:
        plan = check_resume(out, rig, protocol=protocol, values=values, allow_rig_change=allow_rig_change)
    else:
        plan = check(protocol, rig, values, seed=seed)
    if tread_loss is not None:
        from rig.settings.variants import set_tread_loss

        if simulate is not True or isinstance(plan, ResumePlan):
            raise RefusedError(
                "--tread-loss is for a new run with --simulate. A resumed run has it on record."
            )
        plan = replace(plan, call=plan.call._replace(settings=set_tread_loss(plan.call.settings, tread_loss)))
    if plan.call.snapshot.function and not simulate:
        raise RefusedError("On a rig a protocol runs in a child process, so give its file, not its function.")
    settings, loaded_models = plan.call.settings, _load_models(models)
    tire = _select_tire(plan, tire)
    check_model_identities(loaded_models, tire, settings.sensor.identity)
    plan = _add_model_warnings(plan, loaded_models)
    if not simulate:
        plan = replace(plan, warnings=[*plan.warnings, *list_host_warnings()])
    request = RunRequest(plan, out, operator or getpass.getuser(), tire, loaded_models, ticket, destinations)
    check_output_path(out, "--out")
    check_campaign_directory(out)
    check_disk_space(request)
    run_count = len(history.runs(Campaign(out))) if simulate and is_campaign(out) else 0
    backend = _make_backend(settings, simulate, pace, faults, seed + 1000 * run_count)
    if not (yes or (simulate and not request.resumes) or (confirm and confirm(request))):
        raise RefusedError(
            "The start was not confirmed, so nothing was moved. Confirm it at a terminal, or with --yes."
        )
    is_automatic = bool(simulate and yes and not ticket)
    channel = OperatorChannel(commands or (SimpleQueue() if ticket else None), automatic=is_automatic)
    status = launch_run(request, backend, channel, watch)
    record = history.get_run(Campaign(out), status.run)
    if status.outcome != "done":
        raise RunFailedError(status, record)
    return record


def monitor(
    models: Sequence[PathInput],
    *,
    rig: RigInput = None,
    simulate: bool | Simulation = False,
    duration: units.Quantity | str | None = None,
    csv: PathInput | None = None,
    pace: float | None = None,
    watch: Callable[[MonitorSnapshot], object] = lambda snapshot: None,
    publish: Sequence[str | EstimateIterator] = (),
    stop: threading.Event | None = None,
) -> list[Path]:
    """Run models on a rig's live signal, commanding nothing, for a duration, or until Ctrl-C or `stop`.

    The first model's estimates go to `csv`, and each other's to a numbered file beside it. Returns the files.
    `publish` is as in `run`.
    """
    from rig.run.monitor import monitor_rig
    from rig.telemetry.estimate_table import EstimateTable
    from rig.telemetry.live_model import LiveModel
    from rig.telemetry.outputs.destinations import open_outputs, parse_destinations, select_block_length

    duration_s = math.inf if duration is None else units.to_si(duration, "duration", "The duration")
    if duration_s <= 0 or not models:
        raise RefusedError("The monitor needs a model, and a duration longer than zero.")
    destinations = parse_destinations(publish, len(models))
    settings, loaded_models = _load_settings(_select_rig(rig, simulate, pace, ())), _load_models(models)
    check_model_identities(loaded_models, settings.tire.identity, settings.sensor.identity)
    paths = [Path(csv)] if csv else []
    paths += [
        path.with_stem(f"{path.stem}_{index + 1}") for path in paths for index in range(1, len(loaded_models))
    ]
    for path in paths:
        check_output_path(path, "--csv", [*models, _get_rig_path(rig)])
    with _make_backend(settings, simulate, pace, (), 0).open_instruments(None) as instruments:
        instruments = select_block_length(instruments, destinations)
        live_models = [LiveModel(name, model, instruments) for name, model in loaded_models.items()]
        with open_outputs(destinations, loaded_models, instruments) as outputs:
            for path in paths:
                path.parent.mkdir(parents=True, exist_ok=True)
            tables = [EstimateTable(model, path) for model, path in zip(live_models, paths, strict=False)]
            monitor_rig(
                instruments, live_models, duration_s, watch, [*outputs, *tables], stop or threading.Event()
            )
    return paths


def _read_script(protocol: PathInput | Function, rig: RigInput) -> Snapshot:
    if not callable(protocol):
        script_process.prestart_process()
    return protocol_file.read_script(protocol, protocol_file.list_laboratory_directories(_get_rig_path(rig)))


def _format_values(values: Mapping[str, Any] | None) -> dict[str, str]:
    return {name: parameters.format_value(value) for name, value in (values or {}).items()}


def _get_rig_path(rig: RigInput) -> Path | None:
    return None if rig is None or isinstance(rig, Settings) else Path(rig)


def _load_settings(rig: RigInput) -> Settings:
    if isinstance(rig, Settings):
        return rig
    return rig_file.parse_settings(rig_file.read_template()) if rig is None else rig_file.load_settings(rig)


def _load_recorded_settings(record: Run) -> Settings:
    return rig_file.parse_settings(load_rig_text(record) or rig_file.read_template())


def _select_rig(
    rig: RigInput, simulate: bool | Simulation, pace: float | None, faults: Sequence[str]
) -> RigInput:
    """Refuse contradictory options, and return the source of the settings."""
    if rig is None and simulate is False:
        raise RefusedError("Give --rig FILE to use a rig, --simulate, or both to simulate that rig file.")
    if simulate is not True and (pace is not None or faults):
        raise RefusedError("--pace and --fault are for --simulate only.")
    if pace is not None and not 0 < pace < math.inf:
        raise RefusedError(f"The pace is {pace}, but must be above zero.")
    if isinstance(simulate, bool):
        return rig
    if rig is not None:
        raise RefusedError("A Simulation has its own settings, so `rig` must be left out.")
    return simulate.settings


def _make_backend(
    settings: Settings, simulate: bool | Simulation, pace: float | None, faults: Sequence[str], seed: int
) -> Backend:
    if simulate is False:
        from rig.machine.instruments import HardwareBackend

        return HardwareBackend(settings)
    from rig.simulator import Simulation

    return Simulation(settings, faults=faults, seed=seed, pace=pace) if simulate is True else simulate


def _validate_plan(plan: Plan, out: Path, rig: RigInput, *, is_modified: bool) -> Plan:
    """Refuse a plan that no longer describes the rig or the campaign."""
    if is_modified:
        raise RefusedError("A checked plan is run as it is, so `values` and `resume` must be left out.")
    if rig is not None and _load_settings(rig).text != plan.call.settings.text:
        raise RefusedError("The rig file has changed since the dry run. Check the protocol again.")
    if isinstance(plan, ResumePlan) and resuming.find_run_to_resume(out).directory != plan.earlier.directory:
        raise RefusedError(
            f"{plan.earlier.run} is no longer the last run of {out}. Check the protocol again."
        )
    return plan


def _select_tire(plan: Plan, tire: str | None) -> str:
    if not isinstance(plan, ResumePlan):
        return plan.call.settings.tire.identity if tire is None else tire
    if tire not in (None, plan.earlier.tire):
        raise RefusedError(
            f"{plan.earlier.run} used the tire {plan.earlier.tire!r}, and cannot continue with {tire!r}."
        )
    return plan.earlier.tire


def _add_model_warnings(plan: AnyPlan, models: Mapping[str, Model]) -> AnyPlan:
    return replace(plan, warnings=list(dict.fromkeys([*plan.warnings, *check_model_ranges(models, plan)])))


def _load_models(paths: Sequence[PathInput]) -> dict[str, Model]:
    """Return the distinct models by display name."""
    models: dict[str, Model] = {}
    for path in paths:
        model = load_model(path)
        if all(model.identity != other.identity for other in models.values()):
            models[str(path) if Path(path).name in models else Path(path).name] = model
    return models
