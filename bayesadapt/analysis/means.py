"""Means over replicates. Failed and unreliable cells are left out, and counted."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayesadapt.analysis.cells import main_loss, usable, whole
from bayesadapt.study.records import DIMENSIONS, Status


@contextmanager
def tolerating_gaps() -> Iterator[None]:
    """Statistics of too few replicates are NaN, which needs no warning."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def mean_and_error(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mean, standard error and count over the last axis, ignoring NaN."""
    count = (~np.isnan(values)).sum(axis=-1)
    with tolerating_gaps():
        return np.nanmean(values, -1), np.nanstd(values, -1, ddof=1) / np.sqrt(count), count


def t_quantile(level: float, freedom: Any) -> Any:
    if not 0 < level < 1:
        raise ValueError(f"level is {level}; use a probability such as 0.95.")
    return special.stdtrit(freedom, (1 + level) / 2)


def tidy(values: xr.DataArray, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """A row for each truth, procedure and n of ``values``, from arrays over those three."""
    axes = DIMENSIONS[:3]
    index = pd.MultiIndex.from_product([values[axis].values for axis in axes], names=axes)
    return pd.DataFrame({k: column.ravel() for k, column in columns.items()}, index).reset_index()


def summarise(
    results: xr.Dataset,
    variable: str | None = None,
    *,
    level: float = 0.95,
    unreliable: bool = False,
) -> pd.DataFrame:
    """The mean over replicates for each truth, procedure and n.

    The interval is Student's or, for a variable of zeros and ones, Clopper and Pearson's.
    ``numerical_se`` is the part of ``se`` that the engines cause, where they report it.
    With ``unreliable=True`` the means include the unreliable cells.
    """
    results = whole(results)
    variable = variable or main_loss(results)
    values = usable(results, variable, unreliable)
    mean, error, count = mean_and_error(values.values)
    half = t_quantile(level, count - 1) * error
    low, high = mean - half, mean + half
    if np.isin(values.fillna(0), (0, 1)).all():
        hits, tail = np.nansum(values, -1), (1 - level) / 2
        low = np.where(hits > 0, special.betaincinv(hits, count - hits + 1, tail), 0 * mean)
        high = np.where(hits < count, special.betaincinv(hits + 1, count - hits, 1 - tail), mean)
    status = results.status.transpose(*DIMENSIONS).values
    columns = {"mean": mean, "se": error, "low": low, "high": high}
    if f"{variable}_error" in results:
        squares = usable(results, f"{variable}_error", unreliable).values ** 2
        with tolerating_gaps():
            columns["numerical_se"] = np.sqrt(mean_and_error(squares)[0] / count)
    columns["replicates"] = count
    columns["unreliable"] = (status == Status.UNRELIABLE).sum(-1)
    columns["failed"] = ((status >= Status.FAILED) & (status != Status.NOT_RUN)).sum(-1)
    return tidy(values, columns)
