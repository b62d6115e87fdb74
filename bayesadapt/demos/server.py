"""Serve the demos to this computer alone.

marimo runs them in its read-only mode, which takes no code from the browser, makes no check for
updates, and serves its own scripts, fonts and formulas.
"""

import socket
from pathlib import Path

import marimo
import uvicorn
from starlette.middleware.trustedhost import TrustedHostMiddleware

from bayesadapt import demos

HOST = "127.0.0.1"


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
    """Compile and load the engines now, not in front of a class; small n takes other routes."""
    for lesson in map(demos.load, demos.NAMES):
        lesson.picture("svg")
        if "n" in lesson.controls:
            lesson.picture("svg", n=lesson.controls["n"].values[0])


def serve(listener: socket.socket) -> None:
    """Run until interrupted."""
    notebook = str(Path(__file__).with_name("app.py"))
    app = marimo.create_asgi_app(quiet=True).with_app(path="", root=notebook).build()
    # Otherwise a web page could reach the server by pointing its own name at loopback.
    guarded = TrustedHostMiddleware(app, allowed_hosts=[HOST, "localhost"])
    config = uvicorn.Config(guarded, log_level="warning", timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([listener])
