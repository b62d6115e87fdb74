"""Sum the likelihood over a lattice's paths, and draw from them.

A budget couples all cells, which no chain can. So the chain sums over all paths with the factor
exp(-tilt · spending), and accepting a draw with probability exp(tilt · (spending - budget)),
if it is within budget, restores the uniform prior exactly. The share accepted gives the evidence.
"""

import numpy as np

from bayesadapt.nets.lattice import Lattice
from bayesadapt.nets.posterior import NetPosterior
from bayesadapt.numerics import chain
from bayesadapt.protocols import Diagnostics, Sample, UnreliableError

_TOLERANCE = 0.1
_ERROR_LIMIT = 0.3
_MAX_TILTS = 25
_MAX_BATCHES = 40
_TRIAL_DRAWS = 128


class _Tilted:
    """The posterior on all the lattice's paths, under one tilt."""

    def __init__(self, lattice: Lattice, gains: np.ndarray, n: float, tilt: float = 0.0) -> None:
        self.lattice, self.tilt = lattice, tilt
        self.paths = chain.solve(lattice.trellis(gains, tilt), n, 1.0, float(lattice.levels**2))
        self.batch = int(np.clip(2**21 // lattice.cells, 256, 2048))

    def propose(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return self.lattice.path_levels(self.paths.draw(size, rng))

    def excess(self, levels: np.ndarray) -> np.ndarray:
        """Each path's spending less the budget."""
        return (np.diff(levels) ** 2).sum(axis=1) - self.lattice.budget

    def sift(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """One batch of proposals: those accepted, and everyone's chance of that."""
        levels = self.propose(self.batch, rng)
        excess = self.excess(levels)
        chances = np.exp(self.tilt * excess.clip(max=0)) * (excess <= 0)
        return levels[rng.random(len(levels)) < chances], chances

    def draw_within_budget(self, size: int, rng: np.random.Generator) -> np.ndarray:
        batches: list[np.ndarray] = []
        while sum(map(len, batches)) < size:
            batches.append(self.sift(rng)[0])
        return np.concatenate(batches)[:size]


def _tune(lattice: Lattice, gains: np.ndarray, n: float, rng: np.random.Generator) -> _Tilted:
    """Find a tilt under which paths spend about the budget. It affects the error alone."""
    budget, low, high = lattice.budget or 1, 0.0, np.inf
    tilt = lattice.cells / (2 * budget)  # what suits the prior
    for _ in range(_MAX_TILTS):
        tilted = _Tilted(lattice, gains, n, tilt)
        excess = tilted.excess(tilted.propose(_TRIAL_DRAWS, rng))
        mean, spread = excess.mean(), excess.std()
        if abs(mean) < 0.8 * spread or (mean <= 0 and -tilt * mean < 1):
            break
        low, high = (tilt, high) if mean > 0 else (low, tilt)
        # Newton's step for 1 / spending, which is about linear in the tilt.
        tilt += mean * (1 + mean / budget) / (spread**2 + 1)
        if not low < tilt < min(high, 8 * tilted.tilt + 1):
            tilt = 8 * low + 0.1 if high == np.inf else (low + high) / 2 if low else 0.0
    return tilted


def solve(lattice: Lattice, sample: Sample, rng: np.random.Generator) -> NetPosterior:
    """The posterior under the uniform prior on the lattice's paths."""
    gains, draws = lattice.gains(sample)[1], int(np.clip(40_000 // lattice.cells, 64, 256))
    error = 1e-7 + 1e-14 * sample.n
    if lattice.budget is None:
        exact = _Tilted(lattice, gains, sample.n)
        log_evidence = exact.paths.log_total - lattice.log_size
        diagnostics, levels = Diagnostics("exact chain", draws), exact.propose(draws, rng)
        return NetPosterior(lattice, log_evidence, error, diagnostics, levels, exact.propose)

    tilted, batches = _tune(lattice, gains, sample.n, rng), []
    for _ in range(_MAX_BATCHES):
        batches.append(tilted.sift(rng))
        levels, chances = (np.concatenate(part) for part in zip(*batches, strict=True))
        # The second term stands for rare paths over budget, of which none may have been drawn.
        noise = chances.std() / np.sqrt(len(chances)) + chances.max() / len(chances)
        if len(levels) >= 64 and noise < _TOLERANCE * chances.mean():
            break
    remedy = "Use a smaller n, or a net that suits the data better."
    if not len(levels):
        raise UnreliableError(f"no proposed path was accepted within the net's budget. {remedy}")
    error += noise / chances.mean()
    problem = None
    if error > _ERROR_LIMIT or len(levels) < 16:
        problem = f"only {len(levels)} paths were accepted (log evidence ± {error:.2g}). {remedy}"
    log_total = tilted.paths.log_total + tilted.tilt * lattice.budget + np.log(chances.mean())
    diagnostics = Diagnostics("tilted chain", len(levels), problem=problem)
    posterior = NetPosterior(
        lattice, log_total - lattice.log_size, error, diagnostics, levels, tilted.draw_within_budget
    )
    if problem:
        raise UnreliableError(problem, posterior)
    return posterior
