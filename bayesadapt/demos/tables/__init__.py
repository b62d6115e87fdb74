"""Quantities that are too slow for a slider. ``python -m bayesadapt.demos.tables`` remakes them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

FOLDER = Path(__file__).parent
COMMAND = f"python -m {__name__}"


_loaded: dict[str, pd.DataFrame] = {}


def _read(name: str) -> pd.DataFrame:
    if name not in _loaded:
        _loaded[name] = pd.read_csv(FOLDER / f"{name}.csv")
    return _loaded[name]


@contextmanager
def replaced(name: str, table: pd.DataFrame) -> Iterator[None]:
    """Draw from another table than the packaged one."""
    _loaded[name] = table
    try:
        yield
    finally:
        del _loaded[name]


def rows(name: str, **where: Any) -> pd.DataFrame:
    """The rows of a demo's table that have these values."""
    table = _read(name)
    return table[(table[list(where)] == list(where.values())).all(axis=1)]


def write(name: str, table: pd.DataFrame) -> Path:
    path = FOLDER / f"{name}.csv"
    table.to_csv(path, index=False, float_format="%.4g")
    _loaded.pop(name, None)
    return path
