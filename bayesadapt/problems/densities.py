"""Mixtures of densities and of draws, and the rule that integrates a pair of densities."""

from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np
from numpy.typing import ArrayLike

from bayesadapt.numerics import legendre
from bayesadapt.protocols import Density, Draws


def joint_breakpoints(*densities: Density) -> np.ndarray:
    """Breakpoints that resolve all the densities."""
    return reduce(np.union1d, (density.breakpoints for density in densities))


def joint_rule(*densities: Density) -> tuple[np.ndarray, np.ndarray]:
    """Sorted nodes and weights that integrate smooth functions of all the densities."""
    return legendre.composite(joint_breakpoints(*densities), 5)


def squared_hellinger(first: Density, second: Density) -> float:
    """∫(√p - √q)², from pointwise differences: 2 - 2∫√(pq) would cancel at large n."""
    x, weights = joint_rule(first, second)
    return float(weights @ (np.sqrt(first.pdf(x)) - np.sqrt(second.pdf(x))) ** 2)


class Mixture:
    """A convex combination of densities."""

    def __init__(self, parts: Sequence[Density], shares: np.ndarray) -> None:
        self.parts, self.shares = tuple(parts), shares / shares.sum()

    @cached_property
    def breakpoints(self) -> np.ndarray:
        return joint_breakpoints(*self.parts)

    def pdf(self, x: ArrayLike) -> np.ndarray:
        terms = (share * part.pdf(x) for part, share in zip(self.parts, self.shares, strict=True))
        return reduce(np.add, terms)


class PooledDraws:
    """Draws from several posteriors, each with a share of the total weight."""

    def __init__(self, parts: Sequence[Draws], shares: np.ndarray) -> None:
        self.parts = tuple(parts)
        weights = [share * part.weights for part, share in zip(parts, shares, strict=True)]
        self.weights = np.concatenate(weights) / shares.sum()

    def pdf(self, x: ArrayLike) -> np.ndarray:
        return np.concatenate([part.pdf(x) for part in self.parts])

    def squared_hellinger(self, target: Density) -> np.ndarray:
        return np.concatenate([part.squared_hellinger(target) for part in self.parts])
