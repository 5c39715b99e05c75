"""The stored form of a run's snapshot: the copies in the run's directory, and its fingerprint."""

import hashlib
import json
from collections.abc import Collection
from pathlib import Path, PureWindowsPath

from acquisition.atomic import atomic_write
from acquisition.campaign import make_file_stem
from acquisition.errors import RefusedError
from rig.control.run_record import Run, StoredFile
from rig.scripting.dry_run import Plan
from rig.scripting.protocol_file import list_library_directories
from rig.scripting.snapshot import CapturedFile, Snapshot, SourceFile

SCRIPT_FILE_NAME, RIG_FILE_NAME = "protocol.py", "rig.toml"


def compute_fingerprint(plan: Plan) -> str:
    """Return a hash of the script's text, its parameters, their files and the planned steps."""
    snapshot, protocol = plan.call.snapshot, plan.protocol
    checksums = {
        parameter: hashlib.sha256(snapshot.inputs[name].content).hexdigest()
        for parameter, name in protocol.inputs.items()
    }
    content = [snapshot.text, protocol.values | checksums, [step.identity for step in plan.steps]]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def store_snapshot(plan: Plan, directory: Path) -> list[StoredFile]:
    """Write the script, the rig file, and every local module and input file into a run's `directory`."""
    _write_file(directory / SCRIPT_FILE_NAME, plan.call.snapshot.content)
    _write_file(directory / RIG_FILE_NAME, plan.call.settings.text.encode())
    parameters_by_input = {name: parameter for parameter, name in plan.protocol.inputs.items()}
    return [
        store_file(captured, directory, parameters_by_input.get(captured.name, ""))
        for captured in plan.call.snapshot.list_files()
    ]


def store_file(captured: CapturedFile, directory: Path, parameter: str = "") -> StoredFile:
    """`parameter` is the name of the file parameter that gave the file, if one did."""
    if captured.is_module:
        stored_path = f"modules/{make_file_stem(captured.name)}.py"
    else:
        stored_path = _get_input_path(parameter, captured.file.path.name)
    stored_path = _make_unique_path(stored_path, [path.name.casefold() for path in directory.glob("*/*")])
    _write_file(directory / stored_path, captured.file.content)
    return StoredFile(captured.name, str(captured.file.path), stored_path, captured.is_module)


def load_snapshot(run: Run, fallback_script_path: Path | None = None) -> Snapshot:
    """Return what `run` executed. tirerig 0.1 stored no modules: `fallback_script_path` locates them."""
    path = Path(run.script_path or fallback_script_path or run.directory / SCRIPT_FILE_NAME)
    snapshot = Snapshot(path, _read_verified(run, SCRIPT_FILE_NAME), None, list_library_directories(path, ()))
    for stored in run.files if run.script_path else _list_format_1_inputs(run):
        file = SourceFile(Path(stored.source_path), _read_verified(run, stored.stored_path))
        snapshot = snapshot.add_file(CapturedFile(stored.name, file, stored.is_module))
    return snapshot


def load_rig_text(run: Run) -> str:
    """Return the run's rig file. It is empty if the settings did not come from a file."""
    return _read_verified(run, RIG_FILE_NAME).decode()


def _list_format_1_inputs(run: Run) -> list[StoredFile]:
    candidates = [
        StoredFile(text, text, _get_input_path(parameter, PureWindowsPath(text).name), False)
        for parameter, text in run.parameters.items()
    ]
    return [stored for stored in candidates if stored.stored_path in run.checksums]


def _get_input_path(parameter: str, file_name: str) -> str:
    return f"inputs/{make_file_stem(f'{parameter}-{file_name}' if parameter else file_name)}"


def _make_unique_path(stored_path: str, used_names: Collection[str]) -> str:
    subdirectory, _, name = stored_path.partition("/")
    unique_name, number = name, 1
    while unique_name.casefold() in used_names:
        number += 1
        unique_name = f"{number}-{name}"
    return f"{subdirectory}/{unique_name}"


def _write_file(path: Path, content: bytes) -> None:
    with atomic_write(path) as temporary:
        temporary.write_bytes(content)


def _read_verified(run: Run, stored_path: str) -> bytes:
    path = run.directory / stored_path
    if (
        not path.is_file()
        or hashlib.sha256(content := path.read_bytes()).hexdigest() != run.checksums[stored_path]
    ):
        raise RefusedError(f"{path} is missing or does not match its checksum. Restore it from a backup.")
    return content
