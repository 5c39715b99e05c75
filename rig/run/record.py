"""Opens a run's record: its name, the copies of what it executes, and its first journal entry."""

from functools import partial

from acquisition import VERSION
from acquisition.campaign import Campaign
from acquisition.tdms.writer import compute_checksum
from rig.control.journal_format import JournalWriter
from rig.control.run_record import ModelUsed, Run
from rig.machine.instruments import Instruments
from rig.run.request import RunRequest
from rig.run.run_log import RunLog
from rig.run.stored_snapshot import compute_fingerprint, store_file, store_snapshot
from rig.scripting.executor import Script
from rig.scripting.snapshot import CapturedFile


def get_next_run_name(campaign: Campaign) -> str:
    """Return the first name that no run directory has and that no recording's file begins with."""
    prefixes = {path.name.casefold().partition("_")[0] for path in campaign.directory.glob("r*/*")}
    number = 1
    while f"run{number:03}" in prefixes:
        number += 1
    return f"run{number:03}"


def list_models_used(request: RunRequest) -> list[ModelUsed]:
    return [
        ModelUsed(name, model.card.task, model.identity, f"estimates-{model.card.task}-{model.identity}.csv")
        for name, model in request.models.items()
    ]


def open_record(log: RunLog, request: RunRequest, instruments: Instruments, script: Script) -> None:
    """A file that `script` reads only in a branch that the dry run skipped is added when it is read."""
    settings, call, protocol = instruments.settings, request.call, request.plan.protocol
    files = store_snapshot(request.plan, log.directory)
    channels = settings.daq.channels if settings.daq else ()
    run = Run(
        run=log.run,
        directory=log.directory,
        started="",
        protocol=protocol.name,
        doc=protocol.doc,
        parameters=protocol.values,
        typed_values={
            name: text for name, text in (call.values or {}).items() if name not in protocol.inputs
        },
        seed=call.seed,
        fingerprint=compute_fingerprint(request.plan),
        resumes=request.resumes,
        script_path=str(call.snapshot.path),
        files=files,
        operator=request.operator,
        tire=request.tire,
        sensor=settings.sensor.identity,
        machine=instruments.machine.identity,
        daq=instruments.daq.identity if instruments.daq else "",
        calibrations={channel.name: channel.calibration for channel in channels},
        software=f"tirerig {VERSION}",
        simulated=instruments.simulated,
        rate_hz=instruments.rate_hz,
        models=list_models_used(request),
        planned=[step.conditions for step in request.plan.steps if step.take],
        planned_s=request.plan.duration_s,
        checksums=log.compute_checksums(),
    )
    log.write_run_start(run)
    script.on_capture = lambda captured: log.submit_task(partial(_add_file, log, captured))


def _add_file(log: RunLog, captured: CapturedFile) -> None:
    """This runs on the log's thread, so it writes its entry directly."""
    stored = store_file(captured, log.directory)
    checksum = compute_checksum(log.directory / stored.stored_path)
    JournalWriter(log.campaign, log.run).write_file(stored, checksum)
