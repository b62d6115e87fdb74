"""The choice among the three quadrature routes."""

from dataclasses import replace
from typing import Literal

import numpy as np

from bayesadapt.logspline.quadrature import centred, exact, particles
from bayesadapt.logspline.target import Solution, Target, default_draws, default_tolerance
from bayesadapt.protocols import UnreliableError
from bayesadapt.settings import Count, Positive, component

_QUICK_CHAIN = 2e7
_SLOW_CHAIN = 5e9
_PARTICLE_STEPS = 2e7
_COARSE = 4.0


@component
class Quadrature:
    """Integrate a log-spline posterior along its chain of coefficients.

    By default it takes the first sound route: the exact chain for small or coarse lattices;
    mode-centred importance sampling where the posterior is nearly Gaussian; and otherwise a
    particle filter.

    Parameters
    ----------
    route
        Force one route, to check it against another.
    tolerance
        The standard error of the log evidence to aim for: by default 0.03, rising to 0.18
        between J = 80 and J = 480.
    draws
        How many draws to keep for posterior means: by default 2,048 for small J, falling to 64.
    effort
        Scales the most work that a route may spend.
    """

    route: Literal["auto", "exact", "centred", "particles"] = "auto"
    tolerance: Positive | None = None
    draws: Count | None = None
    effort: Positive = 1.0

    def solve(self, target: Target, rng: np.random.Generator) -> Solution:
        tolerance = self.tolerance or default_tolerance(target)
        draws = self.draws or default_draws(target)
        work, spacing = exact.work(target) / self.effort, target.region.spacing
        # The lattice's step, in standard deviations of the best determined coefficient.
        coarseness = spacing * np.sqrt(target.statistic.max() / np.sqrt(target.basis.order))
        if self.route == "exact" and work > _SLOW_CHAIN:
            raise UnreliableError(
                "the exact chain needs a box prior with few values per coefficient and a low "
                "order. Let the engine choose its route."
            )
        affordable = _SLOW_CHAIN if coarseness > _COARSE / 2 else _QUICK_CHAIN
        if self.route == "exact" or (self.route == "auto" and spacing and work <= affordable):
            return exact.solve(target, draws, rng)
        if self.route != "particles":
            if solution := centred.solve(target, tolerance, draws, rng):
                return solution
            if self.route == "centred":
                raise UnreliableError(
                    "the posterior is too far from Gaussian for the mode-centred route. Let the "
                    "engine choose its route."
                )
        solution = particles.solve(target, tolerance, draws, self.effort * _PARTICLE_STEPS, rng)
        if coarseness > _COARSE:
            problem = (
                f"the lattice's spacing is {coarseness:.3g} posterior standard deviations: too "
                "coarse for the particle filter, with too many points for the exact chain. Use "
                "a finer spacing, a smaller bound or a lower order."
            )
            return replace(solution, diagnostics=replace(solution.diagnostics, problem=problem))
        return solution
