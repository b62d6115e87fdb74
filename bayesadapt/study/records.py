"""The form in which results pass from workers to the store, and on to the analysis."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

DIMENSIONS = ("truth", "procedure", "n", "replicate")


class Status(IntEnum):
    OK = 0
    UNRELIABLE = 1
    FAILED = 2
    TIMED_OUT = 3
    CRASHED = 4
    NOT_RUN = 5


@dataclass
class Piece:
    """A block's results: tables as columns. ``series`` points into ``keys``."""

    keys: tuple[str, ...]
    cells: dict[str, np.ndarray]
    models: dict[str, np.ndarray]
    messages: list[tuple[int, int, str]]
    """Series, replicate and text."""
