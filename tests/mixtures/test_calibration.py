import numpy as np
from scipy import stats

import bayesadapt as ba
from bayesadapt.mixtures.chain import State
from bayesadapt.mixtures.sampler import ANCHOR


def test_simulation_based_calibration():
    """The ranks of a prior draw among the posterior draws given its data are uniform."""
    model, rng = ba.DirichletMixture(sigma=ba.ScalePrior(0.3, 1.2)), np.random.default_rng(0)
    draws, ranks = 9, []
    for _ in range(250):
        sigma, shares = 0.3 * 4 ** rng.beta(2, 2), rng.dirichlet(np.full(400, 1 / 400))
        used = shares > 1e-12
        truth = ba.NormalMixture(shares[used], rng.normal(0, 1.5, used.sum()), [sigma] * used.sum())
        sample = truth.draw(100, rng)
        chain = model.chain(sample)
        state, _ = chain.run(chain.prior_state(rng), np.linspace(0, 1, 200) ** 3, rng)
        _, _, found, _ = chain.sample(state, draws, 80, rng)

        def summary(shares, means, scales, x=sample.points):
            x = np.append(0.0, x)[:, None]
            density = np.exp(-((x - means) ** 2) / (2 * np.square(scales))) / scales @ shares
            return scales[0], max(shares), density[0], np.log(density[1:]).sum()

        true = summary(truth.weights, truth.means, truth.scales)
        ranks.append((np.array([summary(*draw) for draw in found]) < true).sum(axis=0))
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column, minlength=draws + 1)).pvalue > 1e-3


def test_long_paths_keep_the_posterior():
    """The prior draw behind the data is a posterior draw, so sweeps from it change no mean."""
    model, rng = ba.DirichletMixture(sigma=ba.ScalePrior(0.3, 1.2)), np.random.default_rng(0)
    n, changes = 10_000, []
    prior = model.chain(np.zeros(10 * n))  # keeps lighter atoms than the chains below
    for _ in range(400):
        (masses, means), angle = prior.prior_state(rng)
        sigma, shares = 0.6 * 2 ** np.sin(angle), masses / masses.sum()
        chain = model.chain(ba.NormalMixture(shares, means, [sigma] * len(means)).draw(n, rng))
        shape = n + model.mass + ANCHOR
        atoms = np.array([shares * rng.gamma(shape) / shape, means])
        start = State(atoms[:, atoms[0] >= chain.target.smallest].copy(), angle)

        def summary(state):
            counts, z = n * state.atoms[0], state.atoms[1]
            sizes, _ = np.histogram(counts, [0, 3, 30, 300, np.inf])
            return np.array([np.sin(state.angle), counts.sum(), counts.max(), z @ z, *sizes])

        changes.append(summary(chain.run(start, np.ones(200), rng)[0]) - summary(start))
    assert (np.abs(np.mean(changes, axis=0)) < 4 * stats.sem(changes)).all()
