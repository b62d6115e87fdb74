"""The log-spline posterior: our engines against whitened NUTS, in one run on one core.

Needs the extra [peers]. Each peer gets the sufficient statistic, the same Gauss rule, a start at
the mode and coordinates whitened by the Hessian there. Times are CPU seconds without compilation.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import arviz
import jax
import jax.numpy as jnp
import numba
import numpy as np
import nutpie
from numpyro.infer.hmc import hmc
from nutpie.compiled_pyfunc import from_pyfunc
from scipy.special import expit

import bayesadapt as ba
from bayesadapt.logspline.mcmc.bridge import bridge
from bayesadapt.logspline.peak import free_peak
from bayesadapt.numerics import banded, bsplines

jax.config.update("jax_enable_x64", True)
SIZES = ((10**3, 10), (10**5, 40), (10**7, 160))
DRAWS = 20_000
PRECISION = 0.003


def timed(function: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """The best CPU time of a few runs, after one that compiles."""
    function()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
    return min(times), result


def least_effective(theta: np.ndarray) -> float:
    """The smallest bulk effective size among the coefficients, with their mean removed."""
    contrasts = theta - theta.mean(axis=1, keepdims=True)
    return float(arviz.ess(arviz.convert_to_dataset(contrasts[None])).x.min())


class Whitened:
    """The posterior of η = η̂ + L⁻¹ξ, for the peers; the box is too wide to matter."""

    def __init__(self, target: Any) -> None:
        self.target, self.peak = target, free_peak(target)
        self.size = len(self.peak.eta)
        self.colour = np.eye(self.size)
        banded.colour(self.peak.factor, self.colour)
        self.numpyro = jax.jit(self._numpyro, static_argnums=(1, 2))
        nodes, masses, factor = target.nodes, self.peak.masses, self.peak.factor

        @numba.njit
        def value_and_gradient(white: np.ndarray) -> tuple[float, np.ndarray]:
            x = bsplines.at_nodes(nodes, banded.solve_lower(factor, white))
            excess = masses * (np.exp(x) - 1)
            slope = banded.solve_upper(factor, bsplines.gather(nodes, excess))
            return (masses * x).sum() - excess.sum(), -slope

        self._nutpie = from_pyfunc(
            self.size,
            lambda: value_and_gradient,
            lambda *_: lambda white: {"x": white},
            [np.dtype(float)],
            [(self.size,)],
            ["x"],
            make_initial_point_fn=lambda seed: np.random.default_rng(seed).normal(
                0, 0.1, self.size
            ),
        )

    def _numpyro(self, seed: int, warm_up: int, draws: int) -> Any:
        nodes = self.target.nodes
        values, count = jnp.asarray(nodes.values[nodes.shape]), len(nodes.shape)

        def potential(white: Any) -> Any:
            offset = jnp.asarray(self.colour) @ white
            x = sum(values[:, i] * offset[i : i + count, None] for i in range(values.shape[1]))
            return (self.peak.masses * (jnp.exp(x) - 1 - x)).sum()

        return run_numpyro(potential, self.size, seed, warm_up, draws, adapt=False)

    def draws(self, peer: str, seed: int, warm_up: int, draws: int) -> np.ndarray:
        if peer == "NumPyro":
            return np.asarray(self.numpyro(seed, warm_up, draws))
        options = {"chains": 1, "cores": 1, "save_warmup": False, "progress_bar": False}
        trace = nutpie.sample(self._nutpie, draws=draws, tune=warm_up, seed=seed + 1, **options)
        return trace.posterior.x.values[0]

    def evidence(self, white: np.ndarray, seed: int) -> float:
        """Bridge from the draws to the Laplace fit, with our own fast likelihood."""
        target, peak = self.target, self.peak
        scale = target.log_constant + banded.log_gaussian_volume(peak.factor)
        scale += target.exponent(peak.eta[:, None])[0]

        def log_ratios(columns: np.ndarray) -> np.ndarray:
            offset = self.colour @ columns
            room = np.log(target.region.room(peak.eta[:, None] + offset))
            return scale + room - bsplines.exp_remainders(target.nodes, peak.masses, offset)

        fresh = np.random.default_rng(seed).standard_normal(white.T.shape)
        return bridge(log_ratios(white.T)[None], log_ratios(fresh))[0]


def run_numpyro(
    potential: Callable, size: int, seed: int, warm_up: int, draws: int, adapt: bool
) -> Any:
    """One compiled loop, without the overhead of NumPyro's MCMC class."""
    initialise, step = hmc(potential_fn=potential, algo="NUTS")
    key = jax.random.PRNGKey(seed)
    state = initialise(jnp.zeros(size), warm_up, adapt_mass_matrix=adapt, rng_key=key)
    path = jax.lax.scan(lambda s, _: (new := step(s), new.z), state, length=warm_up + draws)[1]
    return path[warm_up:]


def our_rate(model: Any, sample: Any, engine: Any, draws: int) -> tuple[float, np.ndarray]:
    seconds, theta = timed(lambda: model.posterior(sample, engine=engine, rng=0).sample(draws, 1))
    return least_effective(theta) / seconds, theta


def check_agreement(ours: np.ndarray, theirs: np.ndarray) -> None:
    ours, theirs = (t - t.mean(axis=1, keepdims=True) for t in (ours, theirs))
    error = ours.std(axis=0) * np.sqrt(1 / least_effective(ours) + 1 / least_effective(theirs))
    if not (np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 5 * error).all():
        raise SystemExit("the posterior means disagree")


def until_precise(estimate: Callable[[int, int], float]) -> tuple[float, float]:
    """Seconds and mean answer for the fewest draws whose spread over seeds is small enough."""
    for draws in (2**k for k in range(4, 16)):
        answers = [estimate(draws, seed) for seed in range(20)]
        if np.std(answers, ddof=1) <= PRECISION:
            break
    return timed(lambda: [estimate(draws, seed) for seed in range(10)])[0] / 10, np.mean(answers)


def regular_case(n: int, dimension: int) -> None:
    truth = ba.DensityTruth(lambda x: np.exp(np.sin(2 * np.pi * x) + np.cos(6 * np.pi * x) / 2))
    sample, model = truth.draw(n, 0), ba.LogSpline(dimension)
    peers, rates = Whitened(model.target(sample)), {}
    for engine in (ba.MCMC(), ba.Quadrature()):
        rates[type(engine).__name__], ours = our_rate(model, sample, engine, DRAWS)
    for peer in ("NumPyro", "nutpie"):
        rates[peer] = 0.0
        for seed in range(3):  # NUTS sometimes adapts to an unlucky step: take its best run
            seconds, white = timed(partial(peers.draws, peer, seed, 200, DRAWS // 2), 1)
            theirs = peers.peak.eta + white @ peers.colour.T
            check_agreement(ours, theirs)
            rates[peer] = max(rates[peer], least_effective(theirs) / seconds)
    best = max(rates["NumPyro"], rates["nutpie"])
    print(f"n = {n:.0e}, J = {dimension}")
    for name, rate in rates.items():
        print(f"  {name:11}{rate:12,.0f} effective draws/s {rate / best:7.1f}×")

    def by_quadrature(draws: int, seed: int) -> float:
        engine = ba.Quadrature(tolerance=PRECISION, draws=draws)
        return model.posterior(sample, engine=engine, rng=seed).log_evidence

    def by_peer(peer: str, draws: int, seed: int) -> float:
        free_peak(model.target(sample))  # whitening needs the mode, too
        return peers.evidence(peers.draws(peer, seed, 100, draws), seed)

    seconds, answer = until_precise(by_quadrature)
    print(f"  {'Quadrature':11}{1e3 * seconds:12.2f} ms for the evidence")
    for peer in ("NumPyro", "nutpie"):
        theirs, their_answer = until_precise(lambda d, s, peer=peer: by_peer(peer, d, s))
        if abs(answer - their_answer) > 2 * PRECISION:
            raise SystemExit("the evidences disagree")
        print(f"  {peer:11}{1e3 * theirs:12.2f} ms for the evidence {theirs / seconds:6.1f}×")


def hard_case() -> None:
    """Empty intervals and a binding box. There is no mode to whiten at, so NUTS adapts itself."""
    x = np.random.default_rng(0).beta([[30], [40]], [[150], [12]], (2, 100)).ravel()
    model, bound = ba.LogSpline(30, prior=ba.FlatPrior(4)), 4
    target = model.target(x)
    design = np.array([bsplines.at_nodes(target.nodes, row).ravel() for row in np.eye(30)]).T
    weights = np.tile(target.nodes.weights, len(target.nodes.shape))

    def potential(free: Any) -> Any:
        theta = bound * jnp.tanh(free / 2)
        jacobian = jax.nn.log_sigmoid(free) + jax.nn.log_sigmoid(-free)
        partition = jax.nn.logsumexp(design @ theta, b=weights)
        return target.n * partition - target.statistic @ theta - jacobian.sum()

    run = jax.jit(lambda: run_numpyro(potential, 30, 0, 500, DRAWS, adapt=True))
    seconds, free = timed(lambda: np.asarray(run()), 1)
    theirs = bound * (2 * expit(free) - 1)
    best = least_effective(theirs) / seconds
    print(f"hard case\n  {'NumPyro':11}{best:12,.0f} effective draws/s")
    for engine in (ba.Quadrature(), ba.MCMC()):
        rate, ours = our_rate(model, x, engine, DRAWS)
        check_agreement(ours, theirs)
        print(f"  {type(engine).__name__:11}{rate:12,.0f} effective draws/s {rate / best:7.1f}×")


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for size in SIZES:
        regular_case(*size)
    hard_case()
