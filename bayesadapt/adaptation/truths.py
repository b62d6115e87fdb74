"""A truth that finite-dimensional models approximate exponentially fast."""

from typing import Annotated

import numpy as np
from pydantic import Field

from bayesadapt.problems.table import Table
from bayesadapt.problems.truths import POINTS_UP_TO, PointLimit, TabulatedTruth
from bayesadapt.settings import NonNegative, component


@component
class Analytic(TabulatedTruth):
    r"""Log-polynomials of dimension J miss this truth by exactly the order :math:`\rho^{-J}`.

    .. math::
        \log p_0(x)=a\sum_{k\ge1}\rho^{1-k}T_k(2x-1)+\text{const},

    for the Chebyshev polynomials T. Its rate is 1/√n up to a power of log n.

    Parameters
    ----------
    decay
        ρ. Above 2, the approximations' Bernstein coefficients stay bounded, as the talk assumes.
    amplitude
        a.
    points_up_to
        Larger samples are held as counts.
    """

    decay: Annotated[float, Field(gt=1, allow_inf_nan=False)] = 3.0
    amplitude: NonNegative = 1.0
    points_up_to: PointLimit = POINTS_UP_TO

    @property
    def rate_exponent(self) -> float:
        return 0.5

    def tabulate(self) -> Table:
        def density(x: np.ndarray) -> np.ndarray:
            u, r = 2 * x - 1, 1 / self.decay
            series = (u - r) / (1 - 2 * r * u + r * r)
            return np.exp(self.amplitude * (series - 1 / (1 - r)))  # at most 1, at x = 1

        return Table.from_function(density)
