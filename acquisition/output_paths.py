"""The check that every output option makes before work begins, so that no output destroys stored data."""

import tomllib
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from acquisition.atomic import describe_os_error
from acquisition.campaign import PathInput, is_campaign
from acquisition.errors import RefusedError
from acquisition.stored_format import (
    JOURNAL_FILE,
    LOCK_FILE,
    MARKER_FILE,
    RECORDINGS_DIRECTORY,
    STAGING_DIRECTORY,
)

_CAMPAIGN_ENTRIES = frozenset(
    {MARKER_FILE, JOURNAL_FILE, LOCK_FILE, RECORDINGS_DIRECTORY, STAGING_DIRECTORY}
    | {"corrections.jsonl", "runs", "labels"}
)
_EVIDENCE_PATTERN = "models/*/evidence.json"
_RIG_FILE_TABLES = frozenset({"machine", "daq", "limits"})
_MAX_RIG_FILE_BYTES = 1 << 20


def check_output_path(
    path: PathInput, option: str, inputs: Iterable[PathInput | None] = (), *, may_replace_model: bool = False
) -> None:
    """Refuse an output file or directory that is a campaign's own, a model, a rig file or one of `inputs`.

    `option` is the name in the message, such as `--csv`. Symbolic links are followed, hard links are
    recognised, and case is ignored, because a campaign may be copied to a file system that ignores it.
    """
    output = Path(path)
    try:
        cause = _find_conflict(output, [Path(entry) for entry in inputs if entry], may_replace_model)
    except OSError as error:
        raise RefusedError(f"{option}: {output} cannot be used: {describe_os_error(error)}.") from error
    except RuntimeError as error:  # Python 3.11 raises RuntimeError for a loop of links.
        raise RefusedError(f"{option}: {output} cannot be used: {error}.") from error
    if cause:
        raise RefusedError(f"{option}: {output} {cause}, and is never overwritten. Choose another path.")


def _find_conflict(output: Path, inputs: list[Path], may_replace_model: bool) -> str:
    resolved = output.resolve()
    for directory in resolved.parents:
        relative = PurePosixPath(resolved.relative_to(directory).as_posix().casefold())
        is_reserved = relative.parts[0] in _CAMPAIGN_ENTRIES or relative.match(_EVIDENCE_PATTERN)
        if is_reserved and is_campaign(directory):
            return f"belongs to the campaign {directory}"
    if not resolved.is_file():
        variants = resolved.parent.iterdir() if resolved.parent.is_dir() else ()
        name = resolved.name.casefold()
        resolved = next((entry for entry in variants if entry.name.casefold() == name), resolved)
        if not resolved.is_file():
            return ""
    if any(entry.is_file() and entry.samefile(resolved) for entry in inputs):
        return "is an input of this command"
    if resolved.stat().st_nlink > 1:
        for campaign in filter(is_campaign, inputs):
            if any(entry.samefile(resolved) for entry in _list_campaign_files(campaign)):
                return f"is a hard link to a file of the campaign {campaign}"
    with resolved.open("rb") as file:
        head = file.read(_MAX_RIG_FILE_BYTES)
    if head.startswith(b"TDSm"):
        return "is a recording"
    if head.startswith(b'{"kind": '):
        return "is a journal"
    if not may_replace_model and _is_model(resolved):
        return "is a model"
    return "is a rig file" if resolved.suffix.casefold() == ".toml" or _is_rig_file(head) else ""


def _list_campaign_files(campaign: Path) -> Iterator[Path]:
    for entry in (campaign / name for name in _CAMPAIGN_ENTRIES):
        yield from filter(Path.is_file, [entry, *entry.rglob("*")])


def _is_model(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "card.json" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _is_rig_file(content: bytes) -> bool:
    try:
        return bool(_RIG_FILE_TABLES & tomllib.loads(content.decode("utf-8-sig")).keys())
    except ValueError:
        return False
