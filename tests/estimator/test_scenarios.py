"""What real data bring. The scenarios about files are in test_files.py."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayesadapt as ba
from bayesadapt.problems.densities import joint_rule, squared_hellinger

NORMAL = ba.NormalMixture((1,), (0,), (1,))


def normal(n):
    return np.random.default_rng(n).normal(size=n)


def distance(fit, truth):
    return squared_hellinger(fit.posterior_, truth) ** 0.5


def allowed(n, parameters):
    """n h² is χ²/4 for a parametric fit; this is its 1 - 10^-4 quantile."""
    return np.sqrt(stats.chi2.isf(1e-4, parameters) / (4 * n))


@pytest.mark.parametrize("n", [300, 100_000])
def test_rounded_values_give_a_smooth_density(n):
    fit = ba.AdaptiveDensity().fit(np.round(5 * normal(n)))
    slopes = np.sign(np.diff(fit.pdf(np.linspace(-10, 10, 401))))
    assert np.count_nonzero(np.diff(slopes)) == 1
    # Rounding and its undoing each add 1/12 to the variance.
    assert distance(fit, ba.NormalMixture((1,), (0,), (np.sqrt(25 + 1 / 6),))) < allowed(n, 4)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.r_[np.zeros(600), normal(400)], "600 of 1000 values equal 0: the data have an atom"),
        (np.arange(500) % 5, "only 5 distinct values: the data are discrete"),
        ([2.5] * 9, "constant"),
        ([2.5], "at least two"),
        ([], "no observations"),
        ([1.0, np.nan, 2.0, np.nan], "2 of 4 observations are NaN"),
        ([1.0, np.inf, 2.0], "infinite"),
        (np.ma.masked_less([1.0, 2.0, 3.0], 2), "masked"),
        (np.ones((5, 2)), "one column"),
        ([1e200, 2e200], "units"),
    ],
)
def test_data_with_no_density_are_refused(x, message):
    with pytest.raises(ValueError, match=message):
        ba.AdaptiveDensity().fit(x)


def test_a_smaller_atom_and_counts_get_a_warning():
    with pytest.warns(ba.TiesWarning, match="200 of 1000 values equal 7"):
        fit = ba.AdaptiveDensity().fit(np.r_[np.full(200, 7.0), normal(800)])
    assert fit.cdf(4) == pytest.approx(0.8, abs=0.01)
    with pytest.warns(ba.TiesWarning, match="discrete"):
        ba.AdaptiveDensity().fit(np.random.default_rng(0).poisson(3, 5000))


@pytest.mark.parametrize("outliers", [[1e5], [-1e5, 1e5], [1e5, 1e9, 1e12]])
def test_far_outliers_leave_the_bulk_resolved(outliers):
    fit = ba.AdaptiveDensity().fit(np.r_[normal(2000), outliers])
    bulk = squared_hellinger(fit.posterior_, NORMAL) - len(outliers) / 2000
    assert bulk < allowed(2000, 10) ** 2
    assert np.isfinite(fit.score_samples([-1e300, -1e7, 1e3, 1e15, 1e300])).all()


def test_far_clusters_are_each_resolved():
    truth = ba.NormalMixture((1, 1, 1), (0, 1e5, -3e3), (1, 1, 1e-3))
    fit = ba.AdaptiveDensity().fit(truth.draw(3000, 0).points)
    assert distance(fit, truth) < allowed(3000, 40)


@pytest.mark.parametrize("law", [stats.cauchy(), stats.pareto(1), stats.lognorm(3)])
def test_heavy_tails(law):
    x = law.rvs(2000, random_state=0)
    fit = ba.AdaptiveDensity().fit(x)
    assert distance(fit, ba.ScipyTruth(law)) < allowed(2000, 15)
    assert np.isfinite(fit.score([10 * x.max(), x.min() - np.ptp(x)]))


def test_uniform_data_neither_leak_nor_sag():
    fit = ba.AdaptiveDensity(support=(2, 3)).fit(2 + np.random.default_rng(0).random(5000))
    assert fit.cdf([2, 3]).tolist() == [0, 1]
    # Four standard errors of a straight line's end.
    assert fit.pdf([2, 2.5, 3]) == pytest.approx(1, abs=4 * np.sqrt(3 / 5000))


def test_points_outside_the_support_are_counted():
    with pytest.raises(ValueError, match=r"2 of 5 observations lie outside the support \[0, inf\]"):
        ba.AdaptiveDensity(support=(0, None)).fit([-1, -2, 1, 2, 3])


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e12, 0), (1, 1e9), (1e-3, -1e4)])
@pytest.mark.parametrize("digits", [12, 1])
def test_units_change_nothing(scale, shift, digits):
    x, grid = np.round(np.exp(normal(400) / 2) * 2, digits), np.linspace(0.5, 6, 23)
    plain, moved = ba.AdaptiveDensity().fit(x), ba.AdaptiveDensity().fit(scale * x + shift)
    # Rounding can flip a step of the chain; another seed would move the fit by a few percent.
    assert scale * moved.pdf(scale * grid + shift) == pytest.approx(plain.pdf(grid), rel=5e-3)


def test_a_query_outside_the_support_harms_nothing():
    fit = ba.AdaptiveDensity(support=(0, np.inf)).fit(np.abs(normal(300)))
    values = fit.pdf([-1, 0.5, np.nan, np.inf])
    np.testing.assert_array_equal(values, [0, fit.pdf(0.5), np.nan, 0])
    np.testing.assert_array_equal(fit.cdf([-np.inf, -1, np.nan, np.inf]), [0, 0, np.nan, 1])
    assert fit.logpdf(-1) == -np.inf
    for simultaneous in (False, True):
        lower, upper = fit.band([-1, 0.5], simultaneous=simultaneous, size=200)
        assert lower[0] == upper[0] == 0 < lower[1] < values[1] < upper[1]


@pytest.mark.filterwarnings("ignore::bayesadapt.estimator.data.TiesWarning")
@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.integers(2, 300),
    st.sampled_from(["normal", "standard_cauchy", "exponential", "random"]),
    st.sampled_from([1, 3, 7]),
    st.booleans(),
)
def test_any_sample_gives_a_density(n, law, power, bounded):
    x = getattr(np.random.default_rng(n), law)(size=n) ** power
    fit = ba.AdaptiveDensity((x.min(), None) if bounded else None).fit(x)
    nodes, weights = joint_rule(fit.posterior_)
    assert weights @ fit.pdf(nodes) == pytest.approx(1, abs=1e-4)
    assert np.isfinite(fit.score(x))


@pytest.mark.parametrize(
    ("n", "count", "centre", "sd"),
    [(400, 9, 200, 1), (400, 9, 1000, 5), (5000, 30, 1000, 1), (5000, 30, 1e5, 1)],
)
def test_a_small_far_cluster_gets_its_mass(n, count, centre, sd):
    rng = np.random.default_rng(3)
    fit = ba.AdaptiveDensity().fit(np.r_[rng.normal(50, 5, n), rng.normal(centre, sd, count)])
    masses = (n + count) * (fit.cdf([np.inf, centre + 5 * sd]) - fit.cdf([100, centre - 5 * sd]))
    assert masses == pytest.approx(count, abs=np.sqrt(count))  # one posterior standard deviation
