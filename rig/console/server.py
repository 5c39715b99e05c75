"""The console's web server: one page, its JSON calls, and the files that it links to."""

import secrets
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import uvicorn
from pydantic import TypeAdapter, ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from acquisition.campaign import PathInput, is_campaign
from acquisition.errors import RefusedError, TirerigError
from rig import settings
from rig.console.campaigns import CampaignApi
from rig.console.directories import DataDirectory, resolve_relative_path
from rig.console.display_units import describe_display_units, select_display_unit
from rig.console.jobs import JobRunner
from rig.console.models import ModelApi
from rig.console.page_errors import describe_error
from rig.console.plot_data import encode_json
from rig.console.request_filter import LOOPBACK, RequestFilter
from rig.console.review import ReviewApi
from rig.console.rig_checks import RigApi
from rig.console.runs import LiveSelection, RunRegistry
from rig.console.setup import SetupApi
from rig.console.uploads import UploadApi
from rig.scripting.script_process import prestart_process

_DEFAULT_PORT = 8470  # A browser's local storage belongs to one port.
_MAX_REQUEST_BYTES = 1 << 20
_ARGUMENTS = TypeAdapter(dict[str, Any])
_STATIC_FILES = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
# Explicit, because Windows takes media types from its registry, where .js is often plain text.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_DOWNLOAD_SUFFIXES = (".tdms", ".csv")
_REPORT_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
    "frame-ancestors 'none'; sandbox allow-modals allow-same-origin allow-downloads"
}


def serve(
    rig: PathInput | None = None,
    *,
    simulate: bool = False,
    data: PathInput = ".",
    protocols: PathInput | None = None,
    port: int | None = None,
    announce: Callable[[str], object] = print,
) -> None:
    """Serve the console on this PC until Ctrl-C.

    Args:
        rig: the rig file. With `simulate`, runs rehearse it on the simulator.
        data: the directory of campaigns and models.
        protocols: a directory of scripts to offer beside the shipped ones. By default it is `protocols`
            beside the rig file or, without one, in `data`.
        port: 0 is any free port. The default is 8470 if that is free.
        announce: called with the console's address, which contains the token.
    """
    if not (rig or simulate):
        raise RefusedError("Name either a rig file with --rig, or --simulate.")
    rig_file = Path(rig).absolute() if rig else None
    if rig_file:
        settings.load_settings(rig_file)
    if protocols and not Path(protocols).is_dir():
        raise RefusedError(f"--protocols: there is no directory {protocols}.")
    directory = DataDirectory(Path(data))
    if is_campaign(directory.path) or directory.path.is_file():
        raise RefusedError(
            f"--data must name the directory that holds campaigns, such as {directory.path.parent}."
        )
    parent = rig_file.parent if rig_file else directory.path
    script_directory = Path(protocols or parent / "protocols").absolute()
    with ExitStack() as stack:
        listener = stack.enter_context(_open_listener(port))
        prestart_process()  # The page's first dry run would otherwise wait for its imports.
        directory.path.mkdir(parents=True, exist_ok=True)
        port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
        app = _create_application(rig_file, simulate, directory, script_directory, stack)
        config = uvicorn.Config(
            RequestFilter(app, port, token),
            ws="none",
            lifespan="off",
            proxy_headers=False,
            log_level="error",
            timeout_graceful_shutdown=1,
        )
        announce(f"http://{LOOPBACK}:{port}/?token={token}")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _open_listener(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server((LOOPBACK, _DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _open_listener(0)
        raise RefusedError(
            f"Port {port} cannot be used ({error.strerror}). Name another with --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _create_application(
    rig_file: Path | None, simulate: bool, data: DataDirectory, script_directory: Path, stack: ExitStack
) -> Starlette:
    runs, jobs = RunRegistry(data.path, None if simulate else rig_file), JobRunner()
    setup = SetupApi(rig_file, simulate, data, script_directory, runs, jobs)
    rig, uploads = RigApi(rig_file, simulate, data, jobs, runs), UploadApi(data, jobs)
    view_apis = setup, rig, ReviewApi(data), ModelApi(data, jobs), CampaignApi(data, jobs)
    stack.callback(uploads.close)
    stack.callback(jobs.cancel_job)

    def get_status(key: str = "", live: LiveSelection | None = None) -> dict[str, Any]:
        return {"simulate": simulate, "job": jobs.latest, **runs.describe_runs(key, live)}

    functions: list[Callable[..., object]] = [
        *(method for api in view_apis for method in _list_public_methods(api)),
        *(get_status, describe_display_units, select_display_unit),
        *(runs.get_run_record, runs.send_command, runs.stop_run, runs.confirm_rest, runs.dismiss_runs),
        *(uploads.begin_upload, uploads.import_uploads, jobs.continue_job, jobs.cancel_job, jobs.dismiss_job),
    ]

    async def receive_upload(request: Request) -> Response:
        await uploads.store_upload(request.query_params.get("name", ""), request.stream())
        return JSONResponse(None)

    def send_data_file(request: Request) -> Response:
        path = resolve_relative_path(data.path, request.path_params["path"])
        if not path.is_file() or path.suffix not in (".html", *_DOWNLOAD_SUFFIXES):
            raise HTTPException(404)
        if path.suffix == ".html":
            return FileResponse(path, media_type="text/html", headers=_REPORT_HEADERS)
        return FileResponse(path, media_type="application/octet-stream", filename=path.name)

    routes = [
        *map(_create_call_route, functions),
        Route("/", _send_static_file),
        Route("/static/{name}", _send_static_file),
        Route("/upload", receive_upload, methods=["POST"]),
        Route("/files/{token}/{path:path}", send_data_file),
    ]
    refusal_handlers = dict.fromkeys((TirerigError, OSError, ValidationError), _send_refusal)
    return Starlette(routes=routes, exception_handlers={**refusal_handlers, Exception: _send_internal_error})


def _list_public_methods(api: object) -> list[Callable[..., object]]:
    return [getattr(api, name) for name in vars(type(api)) if not name.startswith("_")]


def _create_call_route(function: Callable[..., object]) -> Route:
    """POST /api/NAME calls `function` with the members of the JSON body, validated by its annotations."""
    validated_function = validate_call(function)

    async def handle_call(request: Request) -> Response:
        arguments = _ARGUMENTS.validate_json(await request.body() or "{}")
        content = await run_in_threadpool(lambda: encode_json(validated_function(**arguments)))
        return Response(content, media_type="application/json")

    return Route(f"/api/{function.__name__}", handle_call, methods=["POST"], max_body_size=_MAX_REQUEST_BYTES)


async def _send_static_file(request: Request) -> Response:
    if not (path := _STATIC_FILES.get(request.path_params.get("name", "index.html"))):
        raise HTTPException(404)
    return FileResponse(path, media_type=_MEDIA_TYPES[path.suffix])


def _send_refusal(request: Request, error: Exception) -> Response:
    return JSONResponse(describe_error(error), 400)


def _send_internal_error(request: Request, error: Exception) -> Response:
    return JSONResponse({"error": f"Internal error: {error!r}. The console's window has the details."}, 500)
