"""Run Markov chains until they mix and the evidence is precise."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayesadapt.logspline.mcmc.bridge import Run, bridge
from bayesadapt.logspline.mcmc.hamiltonian import Hamiltonian
from bayesadapt.logspline.mcmc.slices import Slices
from bayesadapt.logspline.peak import free_peak
from bayesadapt.logspline.target import (
    LEAST_N,
    Solution,
    Target,
    default_draws,
    default_tolerance,
    imprecision,
)
from bayesadapt.numerics import montecarlo
from bayesadapt.numerics.montecarlo import R_HAT_LIMIT
from bayesadapt.protocols import Diagnostics, UnreliableError
from bayesadapt.settings import Count, Positive, component

LEAST_EFFECTIVE = 100
_STORED_VALUES = 4e6
_UPDATES = 3e7
_REMEDY = "Raise the engine's effort, or try Quadrature()."


def _warm_up(target: Target, rng: np.random.Generator) -> tuple[Hamiltonian | Slices, np.ndarray]:
    """Hamiltonian moves if every chain accepts most of them, and slices otherwise."""
    peak = None if target.region.spacing else free_peak(target)
    if peak is not None:
        sampler = Hamiltonian(target, peak)
        state = sampler.run(sampler.start(rng), 5, rng)[1]
        run, state = sampler.run(state, 25, rng)
        if (
            run.acceptance >= 0.55
            and np.isfinite(run.log_ratios).all()
            and run.log_ratios.std() < 2
        ):
            return sampler, state
    return Slices.warmed_up(target, rng)


@dataclass(frozen=True)
class _Continuation:
    """Fresh draws, from the chains' last states."""

    sampler: Hamiltonian | Slices
    state: np.ndarray
    stride: int

    def __call__(self, size: int, rng: np.random.Generator) -> np.ndarray:
        sampler, state = self.sampler, self.state
        if isinstance(sampler, Slices):
            sampler = replace(sampler, thinning=sampler.thinning * self.stride)
        else:  # more chains in step cost less for each draw
            state = np.tile(state, max(min(size // 1024, 2048 // len(state) // 32 + 1), 1))
        state = sampler.run(state, 3, rng)[1]
        chains = len(state) if isinstance(sampler, Slices) else state.shape[1]
        run = sampler.run(state, -(-size // chains), rng)[0]
        return sampler.target.region.coefficients(run.eta, run.levels)[:, :size]


@component
class MCMC:
    """Sample a log-spline posterior by Markov chains, with the evidence by bridge sampling.

    It uses whitened Hamiltonian moves where they work, and slice moves elsewhere. It shares the
    likelihood with :class:`Quadrature` but none of its methods, so each checks the other.

    Parameters
    ----------
    tolerance
        The standard error of the log evidence to aim for: by default 0.03, rising to 0.18
        between J = 80 and J = 480.
    draws
        How many draws to keep for posterior means: by default 2,048 for small J, falling to 64.
    effort
        Scales the most work that it may spend.
    """

    tolerance: Positive | None = None
    draws: Count | None = None
    effort: Positive = 1.0

    def solve(self, target: Target, rng: np.random.Generator) -> Solution:
        if target.n < LEAST_N:
            raise UnreliableError(f"MCMC needs power · n of at least {LEAST_N}; use Quadrature().")
        tolerance, size = self.tolerance or default_tolerance(target), target.basis.dimension
        draws = self.draws or default_draws(target)
        sampler, state = _warm_up(target, rng)
        sweeps = max(128 if isinstance(sampler, Hamiltonian) else 600, draws // sampler.chains)
        longest = max(_STORED_VALUES / size / sampler.chains, 128)
        most = self.effort * _UPDATES / size / sampler.chains
        while True:
            if isinstance(sampler, Slices):
                sampler = replace(sampler, thinning=math.ceil(sweeps / longest))
                run, state = sampler.run(state, sweeps // sampler.thinning, rng)
            else:
                most = min(most, self.effort * longest)
                run, state = sampler.run(state, sweeps, rng)
            log_evidence, error = bridge(*sampler.bridge_terms(run, rng))
            theta = target.region.coefficients(run.eta, run.levels)
            r_hat, effective = _mixing(run, theta)
            shortfall = max((error / tolerance) ** 2, 4 * LEAST_EFFECTIVE / effective)
            shortfall = max(shortfall, 2 * (r_hat - 1) / (R_HAT_LIMIT - 1))
            growth = min(1.3 * shortfall + 0.3, 8, most / sweeps)
            if shortfall <= 1 or not growth > 1.3:
                break
            sweeps = int(sweeps * growth)

        problem = imprecision(error, _REMEDY)
        if not (r_hat <= R_HAT_LIMIT and effective >= LEAST_EFFECTIVE):
            problem = (
                f"the chains have not mixed: R-hat is {r_hat:.3f} (limit {R_HAT_LIMIT}) and the "
                f"effective size {effective:.0f} (at least {LEAST_EFFECTIVE}). {_REMEDY}"
            )
        total = theta.shape[1]
        kept = theta.take(np.linspace(0, total - 1, min(draws, total)).astype(int), axis=1)
        return Solution(
            log_evidence,
            error,
            Diagnostics(sampler.route, effective, r_hat, problem),
            kept,
            np.full(kept.shape[1], 1 / kept.shape[1]),
            _Continuation(sampler, state, math.ceil(min(total / effective / 2, 200))),
            theta.T.reshape(run.chains, -1, size),
        )


def _mixing(run: Run, theta: np.ndarray) -> tuple[float, float]:
    """The worst R-hat and effective size, over log densities' coefficients and the level."""
    watched = np.vstack([run.eta, theta[:1]]).T.reshape(run.chains, -1, len(theta) + 1)
    blocks = np.array_split(watched, -(-watched.size // 2**20), axis=2)
    return (
        max(float(montecarlo.r_hat(block).max(initial=1)) for block in blocks),
        min(float(montecarlo.chain_effective_size(block).min(initial=np.inf)) for block in blocks),
    )
