import numpy as np
from scipy import stats

import bayesadapt as ba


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
