"""Connects to the instruments, makes the last checks, and passes the run to the controller."""

from __future__ import annotations

from contextlib import ExitStack, closing

from filelock import FileLock

from acquisition.campaign import Campaign, is_campaign
from acquisition.errors import RefusedError
from rig.control import history
from rig.control.journal_lock import LOCK_FILE_NAME, get_live_directory
from rig.control.messages import Command
from rig.control.operator_channel import OperatorChannel
from rig.machine.instruments import Backend, Instruments
from rig.run import record
from rig.run.controller import Controller, StatusCallback
from rig.run.drive_support import check_drive_addresses, check_drive_rates
from rig.run.guard_report import report_guard_action
from rig.run.host import handle_stop_signals, inhibit_sleep
from rig.run.request import RunRequest
from rig.run.run_log import RunLog, resolve_notify_command
from rig.safety.guard import START_TIMEOUT_S, Guard
from rig.safety.interlocks import check_machine_ready
from rig.safety.locks import lock_rig
from rig.scripting.executor import ScriptEnd, start_script
from rig.telemetry.estimate_table import EstimateTable
from rig.telemetry.live_model import LiveModel
from rig.telemetry.outputs.destinations import open_outputs, select_block_length
from rig.telemetry.status import Status

_JOURNAL_BACKLOG = 100_000


def launch_run(
    request: RunRequest, backend: Backend, operator: OperatorChannel, on_status: StatusCallback | None
) -> Status:
    settings = backend.settings
    resolve_notify_command(settings.notify.command)
    check_drive_addresses(request.plan)
    with ExitStack() as stack:
        guard = None
        if not backend.uses_virtual_clock:
            stack.enter_context(lock_rig(settings, "controller"))
            guard = stack.enter_context(closing(Guard(settings, report_guard_action)))
        script = stack.enter_context(closing(start_script(request.call)))
        link_opener = guard.open_link if guard else None
        instruments = stack.enter_context(backend.open_instruments(operator, link_opener))
        instruments = select_block_length(instruments, request.destinations)
        models = [LiveModel(name, model, instruments) for name, model in request.models.items()]
        if not (message := script.receive_message(START_TIMEOUT_S)) or isinstance(message, ScriptEnd):
            raise RefusedError(
                message.error if isinstance(message, ScriptEnd) else "The script's process does not start."
            )
        if guard:
            guard.wait_until_ready()
        check_machine_ready(instruments.machine, settings)
        _check_attended(instruments, operator)
        check_drive_rates(request.plan, instruments)
        outputs = stack.enter_context(open_outputs(request.destinations, request.models, instruments))
        campaign = _open_campaign(request, instruments)
        stack.enter_context(campaign.lock_for_writing())
        stack.enter_context(handle_stop_signals(lambda label: operator.commands.put(Command("stop", label))))
        backlog = instruments.get_backlog(_JOURNAL_BACKLOG)
        log = RunLog(campaign, record.get_next_run_name(campaign), settings.notify.command, backlog)
        live_directory = get_live_directory(campaign.directory, log.run)
        live_directory.mkdir(parents=True)
        stack.enter_context(FileLock(live_directory / LOCK_FILE_NAME))
        record.open_record(log, request, instruments, script)
        estimate_tables = [
            EstimateTable(model, log.directory / used.estimates)
            for model, used in zip(models, record.list_models_used(request), strict=True)
        ]
        controller = Controller(
            request, instruments, operator, log, models, [*outputs, *estimate_tables], guard
        )
        warnings = list(request.plan.warnings)
        if guard:
            guard.set_run(campaign.directory, log.run)
            machine = instruments.machine
            if not machine.has_watchdog and settings.axes.keys() - machine.manual_axes:
                warnings.append("The machine has no watchdog: if this PC fails, nothing stops it.")
            if not stack.enter_context(inhibit_sleep()):
                warnings.append("This PC offers no way to inhibit sleep. See that it does not sleep.")
        for text in warnings:
            operator.log_event("warning", text)
        return controller.run(script, on_status)


def _check_attended(instruments: Instruments, operator: OperatorChannel) -> None:
    """Refuse to run unattended if a person must set an axis, or enter a signal that has a limit."""
    signals = instruments.settings.signals
    names = [
        name for name, spec in signals.items() if spec.is_manual and (spec.signal.is_axis or spec.has_limit)
    ]
    if names and not (operator.attended or operator.automatic):
        raise RefusedError(
            f"The {' and '.join(names)} must be set by hand, and there is no terminal or console to ask at."
        )


def _open_campaign(request: RunRequest, instruments: Instruments) -> Campaign:
    directory = request.campaign_directory
    earlier_runs = history.runs(Campaign(directory)) if is_campaign(directory) else []
    if any(run.simulated != instruments.simulated for run in earlier_runs):
        kind = "measured" if instruments.simulated else "SIMULATED"
        raise RefusedError(
            f"{directory} has {kind} runs, and the two kinds never mix. Name another campaign."
        )
    try:
        return Campaign.open_or_create(directory)
    except OSError as error:
        raise RefusedError(
            f"The campaign {directory} cannot be created: {error.strerror or error}."
        ) from None
