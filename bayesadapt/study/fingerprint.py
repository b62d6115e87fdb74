"""Hashes of everything that determines a result: settings, the user's code and our own."""

import dataclasses
import functools
import hashlib
import site
import sys
import sysconfig
import types
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

_PACKAGE = Path(__file__).parents[1]
_PRESENTATION = ("cli", "demos", "report", "analysis", "study", "plotting.py")
_NUMERICAL_HARNESS = ("study/adapters.py", "study/block.py")
_INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_BEHAVIOUR = ("__init__", "__call__", "__post_init__")


@functools.cache
def numerics_hash() -> str:
    """A hash of the package's source, less the parts that only analyse or present results."""
    digest = hashlib.sha256()
    for name in sorted(path.relative_to(_PACKAGE).as_posix() for path in _PACKAGE.rglob("*.py")):
        if name.split("/")[0] not in _PRESENTATION or name in _NUMERICAL_HARNESS:
            digest.update((_PACKAGE / name).read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:16]


def is_users(module: str | None) -> bool:
    """Whether a module is the user's own, rather than ours or an installed library's."""
    top = (module or "__main__").partition(".")[0]
    if top == "__main__":
        return True
    if top == "bayesadapt" or top in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    return not (file and file.startswith(_INSTALLED))


class _Walk:
    """Feed an object to a hash, following the user's code into all that it refers to."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.modules: set[str] = set()
        self._open: set[int] = set()
        self._code_seen: set[int] = set()

    def add(self, value: Any) -> None:
        if value is None or isinstance(value, bool | int | float | complex | str | bytes | Path):
            self.digest.update(repr(value).encode() + b";")
        elif id(value) not in self._open:
            self._open.add(id(value))
            parts = self._parts(value)
            self.digest.update(b"(")
            for part in parts:
                self.add(part)
            self.digest.update(b")")
            self._open.remove(id(value))

    def _parts(self, value: Any) -> list[Any]:
        if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
            return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, dict):
            return sorted(value.items(), key=lambda item: repr(item[0]))
        if isinstance(value, list | tuple | set | frozenset):
            return sorted(value, key=repr) if isinstance(value, set | frozenset) else list(value)
        if isinstance(value, types.CodeType):
            return [value.co_code, value.co_consts, value.co_names]
        if isinstance(value, types.ModuleType | types.FunctionType | type):
            return self._definition(value)
        if isinstance(value, property | functools.cached_property):
            return [value.fget if isinstance(value, property) else value.func]
        if isinstance(value, types.MethodType):
            return [value.__func__, value.__self__]
        if hasattr(value, "__wrapped__"):
            return [value.__wrapped__]
        if dataclasses.is_dataclass(value):
            return [type(value), *(getattr(value, f.name) for f in dataclasses.fields(value))]
        if isinstance(value, np.random.RandomState) and value is np.random.mtrand._rand:
            return []  # scipy's distributions hold the global generator, but we never use it
        try:
            reduced = value.__reduce_ex__(4)
        except TypeError:  # such as a lock or an open file: only its type can matter
            return [type(value)]
        return [type(value), reduced if isinstance(reduced, str) else reduced[1:3]]

    def _definition(self, value: Any) -> list[Any]:
        is_module = isinstance(value, types.ModuleType)
        module = value.__name__ if is_module else value.__module__
        cells = [cell.cell_contents for cell in getattr(value, "__closure__", None) or ()]
        if not is_users(module):
            top = sys.modules.get(module.partition(".")[0])
            return [
                module,
                getattr(value, "__qualname__", ""),
                getattr(top, "__version__", ""),
                cells,
            ]
        self.modules.add(module)
        if id(value) in self._code_seen:
            return [value.__name__]
        self._code_seen.add(id(value))
        if isinstance(value, types.FunctionType):
            names = sorted(_global_names(value.__code__))
            used = {name: value.__globals__[name] for name in names if name in value.__globals__}
            folder = Path(value.__code__.co_filename).parent
            late = _sources_beside(folder, set(names) - used.keys())  # imported only as it runs
            return [
                value.__code__,
                value.__defaults__,
                value.__kwdefaults__,
                cells,
                used,
                late,
                vars(value),
            ]
        members = {
            name: member
            for name, member in vars(value).items()
            if not name.startswith(("__", "_abc_")) or name in _BEHAVIOUR
        }
        if dataclasses.is_dataclass(value):
            members.pop("__init__", None)
        return [getattr(value, "__bases__", ()), members]


def _global_names(code: types.CodeType) -> set[str]:
    inner = (_global_names(const) for const in code.co_consts if isinstance(const, types.CodeType))
    return set(code.co_names).union(*inner)


def _sources_beside(folder: Path, names: set[str]) -> dict[str, bytes]:
    """The source of the named modules and packages in a folder, and of all that they import."""
    sources: dict[str, bytes] = {}
    while names:
        top = names.pop().partition(".")[0]
        is_package = top.isidentifier() and (folder / top / "__init__.py").is_file()
        for path in (folder / top).rglob("*.py") if is_package else [folder / f"{top}.py"]:
            key = path.relative_to(folder).as_posix()
            if key not in sources and path.is_file():
                sources[key] = path.read_bytes()
                names |= _global_names(compile(sources[key], key, "exec"))
    return sources


def fingerprint(*values: Any) -> str:
    """A hash that is equal across processes, and changes with any setting or user code."""
    walk = _Walk()
    walk.add(values)
    return walk.digest.hexdigest()[:24]


def pack(value: Any) -> bytes:
    """Pickle with the user's code inside, so that a worker needs none of the user's files."""
    walk = _Walk()
    walk.add(value)
    names = walk.modules - {"__main__"} - cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in names if name in sys.modules]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(value)
    except (TypeError, AttributeError, RecursionError) as error:
        raise ValueError(
            f"{value!r} cannot be sent to a worker ({error}). Open files and connections inside "
            "the function that needs them."
        ) from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
