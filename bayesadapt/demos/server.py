"""Serve the demos to this computer alone.

marimo runs them in its read-only mode, which takes no code from the browser, makes no check for
updates, and serves its own scripts, fonts and formulas.
"""

import gc
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import marimo
import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.routing import Mount

from bayesadapt import demos

HOST = "127.0.0.1"
# marimo's own menu exports pages that load their scripts from the network.
_HIDE_MENU = "<style>[data-testid=notebook-actions-dropdown] { display: none }</style>"


def listen(port: int) -> socket.socket:
    """Open the port on loopback; zero picks a free one."""
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise OSError(
            f"cannot listen on port {port}: {error.strerror}. Choose another, or leave --port out."
        ) from error


def address(listener: socket.socket, name: str | None) -> str:
    return f"http://{HOST}:{listener.getsockname()[1]}/" + (f"?demo={name}" if name else "")


def warm_up() -> None:
    """Compile and load the engines now, not in front of a class; the routes depend on n."""
    for lesson in map(demos.load, demos.NAMES):
        for end in (0, -1):
            lesson.picture("svg", **{key: c.values[end] for key, c in lesson.controls.items()})


def _application() -> Starlette:
    notebook = str(Path(__file__).with_name("app.py"))
    builder = marimo.create_asgi_app(quiet=True, html_head=_HIDE_MENU)
    app: Any = builder.with_app(path="", root=notebook).build()

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        # A mounted app is never told to stop, and its sessions would keep the process alive.
        await app.routes[0].app.state.session_manager.shutdown()

    # Otherwise a web page could reach the server by pointing its own name at loopback.
    hosts = Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])
    return Starlette(routes=[Mount("", app)], middleware=[hosts], lifespan=lifespan)


def serve(listener: socket.socket) -> None:
    """Run until interrupted."""
    config = uvicorn.Config(_application(), log_level="warning", timeout_graceful_shutdown=2)
    gc.freeze()  # or the collector walks every loaded library in the middle of an update
    uvicorn.Server(config).run([listener])
