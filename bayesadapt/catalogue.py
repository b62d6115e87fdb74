"""Where every public name and study-file kind lives, without importing any of them.

Each subpackage lists its own in ``EXPORTS``, which maps ``"module:Name"`` to the role and kind
under which study files know it (``"truth:holder"``), or to None if only Python users need it.
"""

from functools import cache
from importlib import import_module
from typing import Any

PACKAGES = (
    "problems",
    "logspline",
    "nets",
    "mixtures",
    "adaptation",
    "selectors",
    "estimator",
    "study",
    "analysis",
    "report",
)
CORE_NAMES = ("Candidate", "Fit", "UnreliableError")


@cache
def entries(role: str) -> dict[str, str]:
    """Map the kinds of one role to import paths; the role ``"name"`` holds the Python names."""
    found = {f"name:{name}": f"bayesadapt.protocols:{name}" for name in CORE_NAMES}
    for package in PACKAGES:
        for path, kind in import_module(f"bayesadapt.{package}").EXPORTS.items():
            for key in filter(None, (f"name:{path.partition(':')[2]}", kind)):
                found[key] = f"bayesadapt.{package}.{path}"
    prefix = f"{role}:"
    return {key.removeprefix(prefix): found[key] for key in found if key.startswith(prefix)}


def load(path: str) -> Any:
    """Import ``"module:name"``."""
    module, _, name = path.partition(":")
    return getattr(import_module(module), name)
