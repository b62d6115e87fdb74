"""Quantities that are too slow for a slider. ``python -m bayesadapt.demos.tables`` remakes them."""

from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

FOLDER = Path(__file__).parent
COMMAND = f"python -m {__name__}"


@cache
def _read(name: str) -> pd.DataFrame:
    return pd.read_csv(FOLDER / f"{name}.csv")


def rows(name: str, **where: Any) -> pd.DataFrame:
    """The rows of a demo's table that have these values."""
    table = _read(name)
    return table[(table[list(where)] == list(where.values())).all(axis=1)]


def write(name: str, table: pd.DataFrame) -> Path:
    path = FOLDER / f"{name}.csv"
    table.to_csv(path, index=False, float_format="%.4g")
    _read.cache_clear()
    return path
