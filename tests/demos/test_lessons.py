"""The figures without a browser, and the claims that their texts make."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from PIL import Image
from scipy import special, stats

import bayesadapt as ba
from bayesadapt import demos
from bayesadapt.demos import tables
from bayesadapt.demos.lessons import bias_variance, contraction, gibbs, priors, thesis, weights

FALSE_ALARM = 1e-4


@pytest.mark.parametrize("name", demos.NAMES)
def test_both_ends_of_the_controls_draw_finite_and_different_figures(name):
    lesson, pictures = demos.load(name), set()
    for end in (0, -1):
        values = {key: control.values[end] for key, control in lesson.controls.items()}
        lines = [line for ax in lesson.draw(**values).axes for line in ax.lines]
        assert all(
            line.get_xydata().size and np.isfinite(line.get_xydata()).all() for line in lines
        )
        pictures.add(lesson.picture("png", **values))
    assert len(pictures) == 2
    assert all(control.default in control.values for control in lesson.controls.values())
    assert 2 <= len(lesson.exercises) <= 3
    assert ("precomputed" in lesson.source) == (lesson.tabulate is not None)


def test_saving_follows_the_suffix(tmp_path):
    for suffix in ("pdf", "svg", "PNG"):
        gibbs.LESSON.save(tmp_path / f"handout.{suffix}", n=1e4)
    assert (tmp_path / "handout.pdf").read_bytes().startswith(b"%PDF")
    assert "<svg" in (tmp_path / "handout.svg").read_text()
    with Image.open(tmp_path / "handout.PNG") as image:
        assert image.format == "PNG"


@pytest.mark.parametrize(
    ("file", "values", "message"),
    [
        ("a.doc", {}, "cannot write the format 'doc'"),
        ("a.gif", {}, "has no animation"),
        ("a.png", {"margins": 2}, "Did you mean 'margin'"),
        ("a.png", {"n": 7}, r"n is 7; choose from \[1000,"),
    ],
)
def test_bad_requests_are_explained_and_write_nothing(tmp_path, file, values, message):
    with pytest.raises(ValueError, match=message):
        gibbs.LESSON.save(tmp_path / file, **values)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "axes"),
    [
        (
            "bias-variance",
            {
                "smoothness": bias_variance.LEVELS,
                "n": bias_variance.SIZES,
                "dimension": bias_variance.DIMENSIONS,
            },
        ),
        (
            "contraction",
            {
                "smoothness": contraction.LEVELS,
                "assumed": contraction.LEVELS,
                "n": contraction.SIZES[::2],
            },
        ),
        ("priors", {"prior": priors.FAMILIES, "n": priors.SIZES}),
    ],
)
def test_tables_cover_their_controls(name, axes):
    table = tables.rows(name)
    assert set(table[list(axes)].itertuples(index=False)) == set(product(*axes.values()))
    assert np.isfinite(table.select_dtypes("number")).all(axis=None)


def test_the_thesis_table_covers_its_controls_and_the_worst_case_is_their_envelope():
    table = tables.rows("thesis").set_index(["amplitude", "smoothness", "prior", "weights"])
    table = table.set_index("constant", append=True)
    schemes = [("uniform", 0)] + [("decreasing", c) for c in weights.DECREASING.values]
    schemes += [("exponential", c) for c in weights.EXPONENTIAL.values]
    wanted = product((0, *thesis.AMPLITUDES), thesis.LEVELS, thesis.PRIORS, schemes)
    assert set(table.index) == {(*rest, *scheme) for *rest, scheme in wanted}
    ratios = table[[f"ratio_{n}" for n in thesis.SIZES]]
    envelope = ratios.drop(0, level="amplitude").groupby(level=[1, 2, 3, 4]).max()
    np.testing.assert_allclose(ratios.loc[0].sort_index(), envelope)


def test_the_variance_is_that_of_a_chi_squared_law():
    # 4n h² tends to χ² with J - 1 degrees of freedom. It needs the model to be nearly right.
    table = tables.rows("bias-variance", n=10**6, smoothness=3).query("dimension > 4")
    freedom = (table.dimension - 1) * bias_variance.REPLICATES
    total = 4 * table.n * table.variance * bias_variance.REPLICATES
    low, high = stats.chi2.interval(1 - FALSE_ALARM / len(table), freedom)
    assert ((low < total) & (total < high)).all()


def test_the_contraction_table_is_what_the_library_gives_today():
    truth, count = ba.HolderSeries(2), contraction.REPLICATES
    rng, radii = np.random.default_rng(5), []
    for _ in range(4 * count):
        draws = ba.Bayes(smoothness=2).posterior(truth.draw(10**6, rng), rng).draws
        radii.append(np.sqrt(draws.weights @ draws.squared_hellinger(truth)))
    stored = tables.rows("contraction", smoothness=2, assumed=2, n=10**6).radius.item()
    error = np.std(radii, ddof=1) * np.sqrt(1 / count + 1 / len(radii))
    assert abs(stored - np.mean(radii)) < stats.t.isf(FALSE_ALARM / 2, len(radii) - 1) * error


def test_the_bars_multiply_out():
    _, _, probabilities = axes = weights.draw(10**4, 1, 0.7, 10, 1).axes
    weight, evidence, _ = (np.reshape([b.get_width() for b in ax.patches], (3, 4)) for ax in axes)
    shown = [bar.get_width() for bar in probabilities.patches]
    np.testing.assert_allclose(special.softmax(weight + evidence, axis=1).ravel(), shown)
    np.testing.assert_array_equal(evidence[1:], evidence[:-1])


def test_bracket_draws_are_uniform_on_the_enumerated_net():
    paths = np.array([p for p in product((1, 2, 3), repeat=3) if np.abs(np.diff(p)).max() <= 1])
    densities = paths**2 / (paths**2).mean(axis=1, keepdims=True)
    expected = Counter(map(tuple, densities.round(6)))
    logs = priors.log_draws(ba.BracketNet(3), 200 * len(paths), np.random.default_rng(3))
    seen = Counter(map(tuple, np.exp(logs[:, [100, 300, 500]]).round(6)))
    assert seen.keys() == expected.keys()
    test = stats.chisquare([seen[key] for key in expected], [200 * k for k in expected.values()])
    assert test.pvalue > FALSE_ALARM


def test_the_certificate_needs_data_and_lies_above_the_true_risk():
    assert gibbs.draw(2**10, 10**3, 2, 0.05, 1).axes[1].get_title().startswith("No certificate")
    *_, dot, level = gibbs.draw(2**10, 10**6, 2, 0.05, 1).axes[1].lines
    assert level.get_label() == "certified level"
    assert dot.get_ydata()[0] < level.get_ydata()[0]
