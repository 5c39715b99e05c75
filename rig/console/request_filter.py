"""Decides which requests reach the console, and restricts what a browser may do with the responses."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK = "127.0.0.1"

_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # The URL contains the token.
    "X-Content-Type-Options": "nosniff",
}


class RequestFilter:
    """ASGI middleware that checks the Host, the origin and the token of each request."""

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app, self._token = app, token.encode()
        suffix = "" if port == 80 else f":{port}"
        self._hosts = {LOOPBACK + suffix, "localhost" + suffix}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = self._find_refusal(HTTPConnection(scope))
        app = JSONResponse({"error": refusal}, 403) if refusal else self._app
        await app(scope, receive, send_with_headers)

    def _find_refusal(self, request: HTTPConnection) -> str:
        host, path = request.headers.get("host", "").lower(), request.scope["path"]
        if host not in self._hosts:
            return "The console answers only to the address that it printed."
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return "The console answers only to its own page."
        if path == "/":  # The page has no data. A link may open it, and it explains a missing token.
            return ""
        if request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            return "The console answers only to its own page."
        # A file's token is in its path, so that relative links within a report keep it.
        token = path.split("/")[2] if path.startswith("/files/") else request.headers.get("x-token", "")
        if path.startswith("/static/") or secrets.compare_digest(token.encode(), self._token):
            return ""
        return "This address has no valid token. Open the one that the console's window shows."
