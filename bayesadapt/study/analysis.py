"""Select cells of the results, and average them with their Monte Carlo errors.

Failed and unreliable cells are left out, and counted.
"""

import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayesadapt.settings import suggest
from bayesadapt.study.block import Status
from bayesadapt.study.results import DIMENSIONS

SERIES = ["truth", "procedure"]


def cell_variables(results: xr.Dataset) -> list[str]:
    return [str(name) for name, variable in results.items() if "replicate" in variable.dims]


def main_loss(results: xr.Dataset) -> str:
    """The contraction radius if every procedure has one, and otherwise the first loss."""
    if "contraction" in results:
        present = usable(results, "contraction").notnull().any(["truth", "n", "replicate"])
        if present.all():
            return "contraction"
    names = [*json.loads(results.attrs["settings"])["losses"], *cell_variables(results)]
    return next(name for name in names if name in results)


def select(
    results: xr.Dataset,
    truths: Sequence[str] = (),
    procedures: Sequence[str] = (),
    where: dict[str, Any] | None = None,
) -> xr.Dataset:
    """Keep the truths and procedures with these names or table names, and these swept values."""
    for axis, names in (("truth", truths), ("procedure", procedures)):
        names = [names] if isinstance(names, str) else list(names)
        full, groups = results[axis].values, results[f"{axis}_group"].values
        for name in sorted(set(names) - {*full, *groups}):
            raise ValueError(f"there is no {axis} {name!r}. {suggest(name, set(groups))}")
        if names:
            results = results.isel({axis: np.isin(full, names) | np.isin(groups, names)})
    for key, values in (where or {}).items():
        if key not in results.coords:
            raise ValueError(f"{key!r} is not swept. {suggest(key, map(str, results.coords))}")
        kept = np.isin(results[key].values, values)
        if not kept.any():
            raise ValueError(f"{key} is never {values}; it is {np.unique(results[key]).tolist()}.")
        results = results.isel({results[key].dims[0]: kept})
    return results


def whole(results: xr.Dataset) -> xr.Dataset:
    """Restore the dimensions that a selection of one label has dropped."""
    for axis in DIMENSIONS:
        if axis not in results.dims:
            own = [f"{axis}_group", *json.loads(results.attrs["swept"]).get(axis, [])]
            own += ["rate_exponent", "true_smoothness"] * (axis == "truth")
            grown = {
                name: results[name].expand_dims(axis)
                for name in results
                if results[name].dims[:1] not in (("model",), ("message",), ("text",))
            }
            labels = {
                name: (axis, [results[name].item()])
                for name in [axis, *own]
                if name in results.coords
            }
            results = (
                results.drop_vars([*grown, *labels])
                .assign_coords(labels)
                .assign({name: (v.dims, v.data) for name, v in grown.items()})
            )
    return results


def usable(results: xr.Dataset, variable: str, unreliable: bool = False) -> xr.DataArray:
    """A variable with NaN wherever its cell cannot be used."""
    if variable not in (names := cell_variables(results)):
        raise ValueError(f"the results hold no {variable!r}. {suggest(variable, names)}")
    worst = Status.UNRELIABLE if unreliable else Status.OK
    return results[variable].where(results.status <= worst).transpose(*DIMENSIONS)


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
    index = pd.MultiIndex.from_product(
        [results[axis].values for axis in DIMENSIONS[:3]], names=DIMENSIONS[:3]
    )
    return pd.DataFrame(
        {name: column.ravel() for name, column in columns.items()}, index
    ).reset_index()
