import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, special, stats

from bayesadapt.numerics import montecarlo, truncated
from bayesadapt.numerics.compiled import exp

# Inside, narrow, a near tail, and tails thousands of deviations out.
INTERVALS = [(-3, 4), (-0.1, 0.2), (1.0, 9), (1.5, 1.6), (-3000, -2000), (40, 40.5)]


@given(st.floats(-700, 700))
def test_exp_is_exact_to_rounding(x):
    assert exp(x) == pytest.approx(np.exp(x), rel=5e-16)


@pytest.mark.parametrize(("low", "high"), INTERVALS)
def test_truncated_gaussian_matches_scipy(low, high):
    precision, slope, sd, centre = 4.0, 1.0, 0.5, 0.25
    law = stats.truncnorm((low - centre) / sd, (high - centre) / sd, centre, sd)
    inner = np.clip(centre, low, high)
    log_mass = inner * (slope - precision * inner / 2) - law.logpdf(inner)
    assert truncated.log_mass(precision, slope, low, high) == pytest.approx(log_mass, rel=1e-9)
    rng = np.random.default_rng(3)
    draws = np.array([truncated.draw(precision, slope, low, high, rng) for _ in range(2000)])
    assert stats.kstest(draws, law.cdf).pvalue > 1e-4
    mean, variance = truncated.moments(precision, slope, float(low), float(high))
    assert abs(draws.mean() - mean) < 4 * stats.sem(draws)
    assert abs(draws.var() - variance) < 4 * stats.sem((draws - mean) ** 2)


@given(st.floats(0.05, 50), st.floats(-500, 500))
def test_lattice_sum_matches_enumeration(precision, slope):
    points, terms = np.arange(-20, 21) * 0.5, np.empty(truncated.LATTICE_POINTS)
    count, _, scale = truncated.lattice_terms(precision, slope, -10.0, 10.0, 0.5, terms)
    exact = special.logsumexp(points * (slope - precision * points / 2))
    assert scale + np.log(terms[:count].sum()) == pytest.approx(exact, abs=1e-9)


def test_diagnostics_on_an_autoregression():
    noise = np.random.default_rng(4).normal(size=(8, 4000, 20))
    chains = signal.lfilter([1], [1, -0.8], noise, axis=1)
    sizes = montecarlo.chain_effective_size(chains)
    assert abs(sizes.mean() - 8 * 4000 * 0.2 / 1.8) < 4 * stats.sem(sizes) + 0.02 * sizes.mean()
    assert montecarlo.r_hat(chains).max() < 1.01
    chains[0] += 3
    assert montecarlo.r_hat(chains).min() > 1.05
