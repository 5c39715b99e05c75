"""The bytes of a script, its local modules and its input files, each read from disk only once.

The dry run fills the snapshot. The run, its record and a resumed run then use the same bytes.
"""

from __future__ import annotations

import builtins
import io
import os
import site
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from pathlib import Path
from typing import Any, NamedTuple

from acquisition.campaign import PathInput
from acquisition.errors import RefusedError
from rig.scripting.script_process import make_temporary_directory

MAX_INPUT_BYTES = 64 << 20
_OWN_PACKAGES = ("acquisition", "estimation", "labeling", "learning", "rig")
_LIBRARY_PACKAGE = "protocols"

Function = Callable[..., object]


class SourceFile(NamedTuple):
    path: Path  # absolute
    content: bytes


class CapturedFile(NamedTuple):
    name: str  # the module's import name, or the path by which the script opens the input file
    file: SourceFile
    is_module: bool


@dataclass(frozen=True)
class Snapshot:
    path: Path
    content: bytes
    function: Function | None = None  # set if the protocol was given as a function, as in a test
    library_directories: tuple[Path, ...] = ()  # where `import protocols.NAME` looks, in order
    modules: dict[str, SourceFile] = field(default_factory=dict)
    inputs: dict[str, SourceFile] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return decode_source(self.content)

    def list_files(self) -> list[CapturedFile]:
        modules = [CapturedFile(name, file, True) for name, file in self.modules.items()]
        return modules + [CapturedFile(name, file, False) for name, file in self.inputs.items()]

    def add_file(self, captured: CapturedFile) -> Snapshot:
        if captured.is_module:
            return replace(self, modules=self.modules | {captured.name: captured.file})
        return replace(self, inputs=self.inputs | {captured.name: captured.file})


class SnapshotReader:
    """Serves a running script's files from its snapshot. Any other is added, and passed to `on_capture`."""

    def __init__(self, snapshot: Snapshot, on_capture: Callable[[CapturedFile], object]) -> None:
        self.snapshot, self._on_capture = snapshot, on_capture
        self._start_directory = Path.cwd()
        self._written_paths: set[Path] = set()  # Files that the script generates are not inputs.
        _install_audit_hook()
        _thread_state.written_paths = self._written_paths

    def has_file(self, path: PathInput) -> bool:
        return self.get_input_name(path) in self.snapshot.inputs or Path(path).is_file()

    def get_input_name(self, path: PathInput) -> str:
        """A relative path stays relative, so that a run can be resumed from another directory."""
        return str(Path(path) if Path.cwd() == self._start_directory else Path(path).absolute())

    def read_input(self, path: PathInput) -> bytes:
        name = self.get_input_name(path)
        if Path(path).resolve() in self._written_paths:
            return _read_limited(path)
        if name not in self.snapshot.inputs:
            self.capture_file(
                CapturedFile(name, SourceFile(Path(path).absolute(), _read_limited(path)), False)
            )
        return self.snapshot.inputs[name].content

    def capture_file(self, captured: CapturedFile) -> None:
        self.snapshot = self.snapshot.add_file(captured)
        self._on_capture(captured)

    @contextmanager
    def redirect_access(self) -> Iterator[None]:
        """Route `import` and `open` through the snapshot. This affects the whole process."""
        finder, real_open = _SnapshotFinder(self), builtins.open

        def open_from_snapshot(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
            is_read = isinstance(file, str | Path) and set(mode) <= set("rbt")
            if is_read and self.get_input_name(file) in self.snapshot.inputs:
                content = self.read_input(file)
                file = Path(copy_directory, f"{hash(content):x}", Path(file).name)
                if not file.exists():
                    file.parent.mkdir(exist_ok=True)
                    file.write_bytes(content)
            return real_open(file, mode, *arguments, **options)

        with make_temporary_directory() as copy_directory:
            sys.path.append(str(self.snapshot.path.parent))
            sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
            builtins.open = io.open = open_from_snapshot
            try:
                yield
            finally:
                builtins.open = io.open = real_open
                sys.meta_path.remove(finder)
                for name in finder.local_module_names:
                    sys.modules.pop(name, None)


class _SnapshotFinder(MetaPathFinder):
    """A module is local, and so part of the snapshot, unless it is installed or part of tirerig."""

    def __init__(self, reader: SnapshotReader) -> None:
        self.local_module_names: set[str] = set()
        self._reader = reader

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        snapshot = self._reader.snapshot
        if name == _LIBRARY_PACKAGE:
            return self._make_package_spec(name, snapshot.library_directories)
        if name not in snapshot.modules:
            spec = PathFinder.find_spec(name, path)
            if not spec and any(module.startswith(f"{name}.") for module in snapshot.modules):
                return self._make_package_spec(name, ())
            if not spec or not _is_local(spec):
                return spec
            if not spec.origin:
                return self._make_package_spec(name, list(spec.submodule_search_locations or ()))
            source_path = Path(spec.origin).absolute()
            self._reader.capture_file(
                CapturedFile(name, SourceFile(source_path, source_path.read_bytes()), True)
            )
        self.local_module_names.add(name)
        file = self._reader.snapshot.modules[name]
        return spec_from_file_location(name, file.path, loader=_SnapshotLoader(file))

    def _make_package_spec(self, name: str, directories: Sequence[PathInput]) -> ModuleSpec:
        self.local_module_names.add(name)
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(directory) for directory in directories]
        return spec


class _SnapshotLoader(SourceLoader):
    def __init__(self, file: SourceFile) -> None:
        self._file = file

    def get_filename(self, name: str) -> str:
        return str(self._file.path)

    def get_data(self, path: str) -> bytes:
        return self._file.content if Path(path) == self._file.path else Path(path).read_bytes()


def _is_local(spec: ModuleSpec) -> bool:
    package = spec.name.partition(".")[0]
    if package in _OWN_PACKAGES or (spec.loader and not isinstance(spec.loader, SourceFileLoader)):
        return False
    location = Path(spec.origin or next(iter(spec.submodule_search_locations or ())))
    return package == _LIBRARY_PACKAGE or not any(map(location.is_relative_to, _list_install_directories()))


@cache
def _list_install_directories() -> list[str]:
    site_directories = [*site.getsitepackages(), site.getusersitepackages()]
    return [sysconfig.get_path("stdlib"), *(path for path in site_directories if path.endswith("-packages"))]


def _read_limited(path: PathInput) -> bytes:
    try:
        with io.FileIO(path) as file:
            if os.fstat(file.fileno()).st_size > MAX_INPUT_BYTES:
                raise RefusedError(
                    f"{path} exceeds {MAX_INPUT_BYTES >> 20} MiB, the limit for an input file."
                )
            return file.readall()
    except OSError as error:
        raise RefusedError(f"{path} cannot be read: {error.strerror}.") from None


_thread_state = threading.local()


@cache
def _install_audit_hook() -> None:
    """Track the paths that a script's thread writes to. A hook cannot be removed, so there is only one."""

    def track_write(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "os.rename" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            path = arguments[event == "os.rename"]
            if hasattr(_thread_state, "written_paths") and not isinstance(path, int):
                _thread_state.written_paths.add(Path(os.fsdecode(path)).resolve())

    sys.addaudithook(track_write)
