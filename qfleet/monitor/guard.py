"""Turns away requests for a foreign host or without the token, before any route sees them."""

import base64
import os
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from qfleet.monitor.listener import HOSTS_VARIABLE, TOKEN_VARIABLE, Listener

_OPEN_PATHS = ("/healthz", "/readyz")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, listener: Listener) -> None:
        self._app, self._listener = app, listener

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["method"] == "HEAD":  # the server leaves the body out
            scope = {**scope, "method": "GET"}
        await (self._refusal(scope) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers, token = Headers(scope=scope), os.fsencode(self._listener.token)
        if not self._listener.answers_to(headers.get("host", "")):
            detail = f"The monitor does not answer to this host name. {HOSTS_VARIABLE} adds names."
            return JSONResponse({"detail": detail}, 400)
        if not token or scope["path"] in _OPEN_PATHS:
            return None
        if secrets.compare_digest(_offered(headers.get("authorization", "")), token):
            return None
        detail = f"Give {TOKEN_VARIABLE}: as a bearer token, or as the password of any user."
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": 'Basic realm="qfleet"'})


def _offered(authorization: str) -> bytes:
    """Programs send a bearer token. Browsers ask for a password, which keeps it out of URLs."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode("latin-1")
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""
