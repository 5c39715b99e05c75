"""Finds a protocol's script by path or name, and loads its function."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.util import decode_source, find_spec
from pathlib import Path
from types import ModuleType

from acquisition.campaign import PathInput
from acquisition.errors import RefusedError
from rig.scripting.api import PROTOCOL_ATTRIBUTE
from rig.scripting.parameters import Parameter
from rig.scripting.snapshot import Function, Snapshot
from rig.settings.validation_errors import suggest_nearest

MAX_SCRIPT_BYTES = 1_000_000


@dataclass(frozen=True)
class ProtocolInfo:
    name: str
    doc: str
    parameters: list[Parameter]
    values: dict[str, str] = field(default_factory=dict)  # of every parameter, as text that parses back
    echoes: dict[str, str] = field(default_factory=dict)  # for display: as typed, and as converted
    inputs: dict[str, str] = field(default_factory=dict)  # each file parameter's name in the snapshot


@cache
def get_shipped_directory() -> Path:
    spec = find_spec("protocols")
    assert spec and spec.submodule_search_locations
    return Path(next(iter(spec.submodule_search_locations)))


def list_shipped_protocols() -> dict[str, Path]:
    return list_scripts(get_shipped_directory())


def list_scripts(directory: Path) -> dict[str, Path]:
    """Return the readable protocol files in `directory` by name, without executing any."""
    scripts = {}
    for path in sorted(directory.glob("*.py")):
        with contextlib.suppress(OSError):
            if path.is_file() and b"@protocol" in path.read_bytes():
                scripts[path.stem] = path
    return scripts


def list_laboratory_directories(rig_path: Path | None) -> list[Path]:
    """Return where a laboratory's copies of shipped protocols can be, given its rig file."""
    directories = [Path.cwd(), Path.cwd() / "protocols"]
    return directories + ([rig_path.absolute().parent / "protocols"] if rig_path else [])


def read_script(protocol: PathInput | Function, laboratory_directories: Sequence[Path] = ()) -> Snapshot:
    """Begin the snapshot of a protocol that is given by path, by name or as a function.

    For a name, a file in `laboratory_directories` has priority over the shipped one.
    """
    if callable(protocol):
        return Snapshot(Path(protocol.__code__.co_filename), inspect.getsource(protocol).encode(), protocol)
    own_directories = [path for path in laboratory_directories if path != get_shipped_directory()]
    path = Path(protocol) if Path(protocol).is_file() else _find_by_name(str(protocol), own_directories)
    if path.suffix.casefold() in (".csv", ".xlsx"):
        raise RefusedError(f"{path} is a table, not a script. Use it as: matrix --set table={path}")
    if path.stat().st_size > MAX_SCRIPT_BYTES:
        raise RefusedError(f"{path} exceeds {MAX_SCRIPT_BYTES // 1_000_000} MB, the limit for a protocol.")
    content = path.read_bytes()
    try:
        decode_source(content)
    except (SyntaxError, UnicodeDecodeError):
        raise RefusedError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    path = path.absolute()
    return Snapshot(path, content, None, list_library_directories(path, own_directories))


def list_library_directories(script_path: Path, laboratory_directories: Sequence[Path]) -> tuple[Path, ...]:
    """Return where `import protocols.NAME` looks. The shipped modules come last."""
    shipped_directory = get_shipped_directory()
    directories = [script_path.parent / "protocols", script_path.parent, *laboratory_directories]
    return (*(path for path in directories if path != shipped_directory), shipped_directory)


def load_protocol(snapshot: Snapshot) -> Function:
    """Execute the script's top level, and return its protocol function."""
    if snapshot.function:
        return snapshot.function
    stem = snapshot.path.stem
    module = ModuleType(f"tirerig_protocol_{stem}")
    module.__file__ = str(snapshot.path)
    sys.modules[module.__name__] = module  # The dataclasses module looks it up there.
    exec(compile(snapshot.text, snapshot.path, "exec", dont_inherit=True), vars(module))
    marked = {
        name: value
        for name, value in vars(module).items()
        if inspect.isfunction(value) and hasattr(value, PROTOCOL_ATTRIBUTE)
    }
    defined_here = {name: value for name, value in marked.items() if value.__module__ == module.__name__}
    candidates = defined_here or marked
    if stem in candidates:
        return candidates[stem]
    if not candidates:
        raise RefusedError("it has no protocol. Put @protocol on the line above its function.")
    if len(candidates) > 1:
        raise RefusedError(
            f"it has the protocols {', '.join(candidates)}. Keep one, or name one after the file."
        )
    return next(iter(candidates.values()))


def _find_by_name(name: str, laboratory_directories: Sequence[Path]) -> Path:
    candidates = [directory / f"{name}.py" for directory in laboratory_directories]
    paths_by_content = {
        content: path
        for path in candidates
        if path.is_file() and b"protocol" in (content := path.read_bytes())
    }
    if len(paths_by_content) > 1:
        paths = " and ".join(map(str, paths_by_content.values()))
        raise RefusedError(f"The protocol {name!r} is ambiguous: {paths} differ. Give the path of one.")
    if path := next(iter(paths_by_content.values()), None) or list_shipped_protocols().get(name):
        return path
    directories = [*laboratory_directories, get_shipped_directory()]
    known_names = {known for directory in directories for known in list_scripts(directory)}
    hint = suggest_nearest(Path(name).stem, sorted(known_names))
    raise RefusedError(f"{name} is neither a file nor the name of a protocol. {hint}")
