"""The calls that list, check and start protocols. Start runs exactly the plan that a check returned."""

import ast
import re
import shutil
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from acquisition.errors import RefusedError
from rig.console.directories import DataDirectory, is_within, resolve_entry
from rig.console.jobs import JobRunner
from rig.console.page_errors import FieldError, attribute_errors, describe_error, require_text
from rig.console.plan_view import describe_plan, locate_error
from rig.console.runs import RunRegistry
from rig.jobs import detached, running
from rig.run.host import list_host_warnings
from rig.run.resume import find_run_to_resume
from rig.scripting.dry_run import Plan
from rig.scripting.parameters import Parameter, ParameterError, format_parsed_value
from rig.scripting.protocol_file import list_scripts, list_shipped_protocols

_MAX_STORED_PLAN_COUNT = 8  # Several pages may be open.
_NUMBERS_ONLY = re.compile(r"(?:[-+−\d\s.,;'’]|(?<=\d)[eE](?=[-+\d]))+")


class _CheckedPlan(NamedTuple):
    plan: Plan
    models: list[Path]
    resumed_campaign: str  # empty for a new run


class SetupApi:
    def __init__(
        self,
        rig_file: Path | None,
        simulate: bool,
        data: DataDirectory,
        script_directory: Path,
        runs: RunRegistry,
        jobs: JobRunner,
    ) -> None:
        self._rig_file, self._simulate = rig_file, simulate
        self._data, self._script_directory, self._runs, self._jobs = data, script_directory, runs, jobs
        self._plans: dict[str, _CheckedPlan] = {}
        self._lock = threading.Lock()

    def get_setup(self) -> dict[str, Any]:
        protocols = [
            {"name": name, "summary": _read_summary(path)} for name, path in self._list_scripts().items()
        ]
        return {"protocols": protocols, "tables": self._data.list_tables()}

    def check_protocol(
        self,
        protocol: str = "",
        values: dict[str, str] | None = None,
        resume: str | None = None,
        models: tuple[str, ...] = (),
        allow_rig_change: bool = False,
    ) -> dict[str, Any]:
        """Dry-run `protocol`, or the continuation of the campaign `resume`.

        Return the form's fields with either the plan and its `check_id`, or the error and its field.
        """
        form: dict[str, Any] = {}
        model_paths = list(map(self._data.get_model_path, models))
        try:
            if resume is None:
                plan = self._check_new_run(self._get_script(protocol), values or {}, model_paths, form)
            else:
                plan = self._check_resumed_run(resume, model_paths, allow_rig_change, form)
        except RefusedError as error:
            return form | describe_error(error)
        with self._lock:
            self._plans = dict(list(self._plans.items())[1 - _MAX_STORED_PLAN_COUNT :])
            self._plans[check_id := uuid4().hex] = _CheckedPlan(plan, model_paths, resume or "")
        return (
            form
            | describe_plan(plan, [] if self._simulate else list_host_warnings())
            | {"check_id": check_id, "free_bytes": shutil.disk_usage(self._data.path).free}
        )

    def start_run(self, check_id: str, campaign: str, operator: str, tire: str, pace: float = 1.0) -> None:
        """Start the plan with `check_id` in a process that outlives the console."""
        if not (checked := self._plans.get(check_id)):
            raise RefusedError("This dry run has expired. Select the protocol again.")
        operator, tire = require_text(operator, "operator", "Operator"), require_text(tire, "tire", "Tire")
        with attribute_errors("campaign", "Campaign"):
            out = resolve_entry(self._data.path, checked.resumed_campaign or campaign)
        self._jobs.release_rig()
        self._runs.start_run(
            lambda: detached.start(
                checked.plan,
                out,
                rig=self._rig_file,
                simulate=self._simulate,
                models=checked.models,
                operator=operator,
                tire=None if checked.resumed_campaign else tire,
                pace=pace if self._simulate else None,
            )
        )
        self._plans.pop(check_id, None)

    def _check_new_run(
        self, script: Path, typed: dict[str, str], models: list[Path], form: dict[str, Any]
    ) -> Plan:
        info = running.describe_protocol(script)
        form |= {"doc": info.doc, "parameters": info.parameters, "parsed_values": {}}
        values: dict[str, str] = {}
        try:
            for parameter in info.parameters:
                if (name := parameter.name) in typed:
                    values[name] = self._complete_value(parameter, typed[name])
                    form["parsed_values"][name] = format_parsed_value(parameter, values[name])
            for parameter in info.parameters:
                if parameter.default is None and parameter.name not in values:
                    hint = f" Tables are offered from {self._data.path}." if parameter.kind == "file" else ""
                    raise ParameterError(parameter.name, f"fill in this field.{hint}")
            return running.check(script, self._rig_file, values, models=models)
        except RefusedError as error:
            raise locate_error(error, info.parameters, values) from None

    def _check_resumed_run(
        self, campaign: str, models: list[Path], allow_rig_change: bool, form: dict[str, Any]
    ) -> Plan:
        with attribute_errors("campaign", "Campaign"):
            directory = resolve_entry(self._data.path, campaign)
            find_run_to_resume(directory)
        plan = running.check_resume(
            directory, self._rig_file, models=models, allow_rig_change=allow_rig_change
        )
        recorded = plan.earlier.parameters
        form["parameters"] = [
            vars(parameter) | {"default": recorded.get(parameter.name)}
            for parameter in plan.protocol.parameters
        ]
        form |= {"doc": plan.protocol.doc, "tire": plan.earlier.tire}
        return plan

    def _complete_value(self, parameter: Parameter, text: str) -> str:
        """Resolve a file's name in the data directory, and append the field's unit to plain numbers."""
        if parameter.kind == "file":
            try:
                return str(resolve_entry(self._data.path, text))
            except RefusedError as error:
                raise ParameterError(parameter.name, str(error)) from None
        lacks_unit = parameter.unit and _NUMBERS_ONLY.fullmatch(text.strip())
        return f"{text.strip()} {parameter.unit}" if lacks_unit else text

    def _list_scripts(self) -> dict[str, Path]:
        local = list_scripts(self._script_directory)
        return list_shipped_protocols() | {
            name: path for name, path in local.items() if is_within(self._script_directory, path)
        }

    def _get_script(self, name: str) -> Path:
        if not (path := self._list_scripts().get(name)):
            raise FieldError(
                f"There is no protocol {name!r}, shipped or in {self._script_directory}.", "protocol"
            )
        return path


def _read_summary(script: Path) -> str:
    """Return the first line of the protocol's docstring, without executing the script."""
    with suppress(SyntaxError, ValueError, OSError):  # The dry run reports the cause.
        module = ast.parse(script.read_bytes())
        decorated = (
            node for node in module.body if isinstance(node, ast.FunctionDef) and node.decorator_list
        )
        return (ast.get_docstring(next(decorated, module)) or "").partition("\n")[0]
    return ""
