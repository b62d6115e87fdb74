"""Means, rates and worst cases, each with its Monte Carlo error, as tidy tables.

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
from bayesadapt.study.sweeps import format_settings

SERIES = ["truth", "procedure"]
_NO_RATE = ("seconds", "mass_outside", "log_evidence", "log_evidence_se", "effective_size")
_POWERS_OF_THE_RATE = {"kullback_leibler": 2.0} | dict.fromkeys(_NO_RATE, np.nan)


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


def rate_exponents(results: xr.Dataset, variable: str) -> xr.DataArray:
    """For each truth, the r for which theory says that a variable is of order n^(-r)."""
    return results.rate_exponent * _POWERS_OF_THE_RATE.get(variable, 1)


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


def fit_line(
    x: np.ndarray, y: np.ndarray, errors: np.ndarray, replicates: np.ndarray, level: float
) -> dict[str, float]:
    """The least-squares slope, with an interval for Monte Carlo error and for curvature.

    Three parts add in quadrature: the points' own errors; their scatter about the line beyond
    those; and the drift, the root-mean-square change of a fitted parabola's slope over x.
    """
    known = np.isfinite(x) & np.isfinite(y)
    x, y, errors = x[known] - np.mean(x[known] if known.any() else 0), y[known], errors[known]
    if len(x) < 2:
        return dict.fromkeys(("slope", "low", "high", "se", "drift"), np.nan)
    weights = x / (x @ x)
    slope, variance, drift = weights @ y, weights**2 @ errors**2, 0.0
    # Welch and Satterthwaite's degrees of freedom, since the errors are estimates too.
    with tolerating_gaps():
        freedom = variance**2 / np.sum((weights * errors) ** 4 / (replicates[known] - 1))
    spread = t_quantile(level, freedom) ** 2 * variance if variance else 0.0
    if len(x) > 2:
        scatter = np.sum((y - y.mean() - slope * x) ** 2) / (len(x) - 2) - np.mean(errors**2)
        spread += t_quantile(level, len(x) - 2) ** 2 * max(scatter, 0) / (x @ x)
        bend = np.linalg.pinv(np.vander(x, 3))[0]
        drift = 2 * x.std() * np.sqrt(max((bend @ y) ** 2 - bend**2 @ errors**2, 0))
    half = np.sqrt(spread + drift**2)
    return {
        "slope": slope,
        "low": slope - half,
        "high": slope + half,
        "se": variance**0.5,
        "drift": drift,
    }


def _fit_groups(table: pd.DataFrame, x: pd.Series, y: str, level: float) -> pd.DataFrame:
    rows = []
    with tolerating_gaps():
        table = table.assign(x=x, y=np.log(table[y]), error=table.se / table[y])
    for names, group in table.groupby(SERIES, sort=False):
        x, y_values, errors, replicates = group[["x", "y", "error", "replicates"]].to_numpy(float).T
        line = fit_line(x, y_values, errors, replicates, level)
        counts = group[["unreliable", "failed"]].sum().to_dict()
        rows.append(dict(zip(SERIES, names, strict=True)) | line | counts)
    return pd.DataFrame(
        rows, columns=[*SERIES, "slope", "low", "high", "se", "drift", "unreliable", "failed"]
    )


def slopes(
    results: xr.Dataset,
    variable: str | None = None,
    *,
    n_min: float = 1,
    level: float = 0.95,
    unreliable: bool = False,
) -> pd.DataFrame:
    """The slope of log mean against log n, from ``n_min`` up, beside the theory's."""
    results = whole(results)
    table = summarise(results, variable, unreliable=unreliable).query("n >= @n_min")
    fitted = _fit_groups(table, np.log(table.n), "mean", level)
    exponents = rate_exponents(results, variable or main_loss(results)).to_series()
    fitted.insert(5, "theory", -fitted.truth.map(exponents).astype(float))
    return fitted


def _families(results: xr.Dataset, over: str) -> dict[str, list[int]]:
    """Truths that differ only in one swept key, in its order."""
    swept = json.loads(results.attrs["swept"])["truth"]
    if over not in swept:
        raise ValueError(f"no truth sweeps {over!r}. {suggest(over, swept)}")
    families: dict[str, list[int]] = {}
    groups = results.truth_group.values
    for i, group in enumerate(groups):
        varied = [
            k
            for k in swept
            if k != over and pd.Series(results[k].values[groups == group]).nunique() > 1
        ]
        rest = format_settings({key: results[key].values[i] for key in varied})
        families.setdefault(f"{group}[{rest}]" if rest else group, []).append(i)
    return {
        name: sorted(found, key=results[over].values.__getitem__)
        for name, found in families.items()
    }


def worst_case(
    results: xr.Dataset,
    variable: str | None = None,
    *,
    over: str = "amplitude",
    level: float = 0.95,
    resamples: int = 1000,
    rng: np.random.Generator | int = 0,
) -> pd.DataFrame:
    """The largest mean / ε_n over the truths that differ only in the swept key ``over``.

    A maximum of noisy means is too large, so ``worst`` is ``raw`` less its bootstrap bias.
    ``at`` is the worst value of the key; ``at_edge`` says that it ends the sweep, so that the
    true worst case may lie beyond.
    """
    results, generator = whole(results), np.random.default_rng(rng)
    variable = variable or main_loss(results)
    ratios = (usable(results, variable) * results.n ** rate_exponents(results, variable)).values
    counts = (
        summarise(results, variable)[["unreliable", "failed"]]
        .to_numpy()
        .reshape(*ratios.shape[:3], 2)
    )
    rows = []
    for family, members in _families(results, over).items():
        for p, i in np.ndindex(ratios.shape[1:3]):
            cells = {m: cell[~np.isnan(cell)] for m in members for cell in [ratios[m, p, i]]}
            means = {m: cell.mean() for m, cell in cells.items() if len(cell)}
            if not means:
                continue
            top = max(means, key=means.__getitem__)
            # A truth that is far below the top never wins a resample.
            rivals = [cells[m] for m in means if cells[m].max() >= cells[top].min()]
            again = np.max(
                [generator.choice(c, (resamples, len(c))).mean(axis=1) for c in rivals], axis=0
            )
            size, worst = len(cells[top]), 2 * means[top] - again.mean()
            error = again.std() * np.sqrt(size / (size - 1)) if size > 1 else np.nan
            half = t_quantile(level, size - 1) * error
            rows.append(
                (family, results.procedure.values[p], results.n.values[i], worst, error)
                + (worst - half, worst + half, means[top], results[over].values[top])
                + (top in (members[0], members[-1]), size, *counts[members, p, i].sum(axis=0))
            )
    columns = [
        "n",
        "worst",
        "se",
        "low",
        "high",
        "raw",
        "at",
        "at_edge",
        "replicates",
        "unreliable",
        "failed",
    ]
    return pd.DataFrame(rows, columns=SERIES + columns)


def log_power(
    results: xr.Dataset,
    variable: str | None = None,
    *,
    over: str | None = None,
    n_min: float = 3,
    level: float = 0.95,
) -> pd.DataFrame:
    """The k in mean ≈ ε_n (log n)^k: for each truth, or for the worst case ``over`` a key."""
    results = whole(results)
    if over:
        table = worst_case(results, variable, over=over)
    else:
        table = summarise(results, variable)
        exponents = rate_exponents(results, variable or main_loss(results)).to_series()
        scale = table.n ** table.truth.map(exponents).astype(float)
        table = table.assign(worst=table["mean"] * scale, se=table.se * scale)
    table = table[table.n >= max(n_min, 3)]
    return _fit_groups(table, np.log(np.log(table.n)), "worst", level).rename(
        columns={"slope": "power"}
    )
