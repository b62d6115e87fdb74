import io

import numpy as np
import pandas as pd
import pytest

import bayesadapt as ba
from bayesadapt.report.figures.mixtures import CaseBayesFactor, RatioMap


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    engine = ba.Annealing(tolerance=1)
    procedures = {
        name: ba.Bayes(family=ba.MixtureCases(name), engine=engine) for name in ("ss", "s", "both")
    }
    study = ba.Study(
        n=[100], replicates=2, truths={"a $_b": ba.NormalMixture()}, procedures=procedures
    )
    return ba.run(study, tmp_path_factory.mktemp("mixtures"), jobs=1)


def drawn(figure, results):
    table = figure.table(results)
    figure.draw(pd.read_csv(io.StringIO(table.to_csv(index=False)))).savefig(io.BytesIO())
    return table


def test_bayes_factor_is_the_difference_of_the_two_evidences(results):
    evidences = results.log_evidence.mean(["truth", "n", "replicate"])
    expected = float(evidences.sel(procedure="ss") - evidences.sel(procedure="s"))
    assert drawn(CaseBayesFactor(), results).y.item() == pytest.approx(expected)


def test_map_runs_from_one_prior_alone_to_the_other(results):
    radii = results.contraction.mean(["truth", "n", "replicate"]).sel(procedure=["s", "both", "ss"])
    factors = drawn(RatioMap(), results).set_index("log_ratio").factor[[-1e4, 0, 1e4]]
    assert factors.to_numpy() == pytest.approx(radii.values / np.min(radii.values[[0, 2]]))


def test_a_single_case_is_refused(results):
    with pytest.raises(ValueError, match="both cases"):
        RatioMap(procedure="ss").table(results)
