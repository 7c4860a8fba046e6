"""A formula's design matrix spans what Formulaic's does, with full rank."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import markova as mk

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({name: RNG.choice(list(levels), 300) for name, levels in (("a", "uvw"), ("b", "pq"), ("c", "kl"))})
ROWS = ROWS.assign(x=RNG.uniform(0, 6, 300), z=RNG.normal(size=300))
ROWS["y"] = 5 + np.sin(ROWS["x"]) + (ROWS["a"] == "v") * (ROWS["b"] == "q") + RNG.normal(size=300)


@pytest.mark.parametrize(
    "formula",
    [
        *("a:b", "a:b - 1", "a*b", "a + a:b", "a:b + a:c", "a:b:c", "a:b + b:c + a:c", "x:a:b", "x + x:a:b", "a*b*x"),
        *("cr(x, df=4) - 1", "cc(x, df=4) - 1", "cr(x, df=4) + cc(z, df=3) - 1", "cr(x, df=3):b", "z:cr(x, df=3)"),
        *("cr(x, df=3):b - 1", "bs(x, df=4) - 1", "bs(x, df=4):b", "poly(x, 2):a"),
    ],
)
def test_the_fit_is_least_squares_on_formulaics_columns(formula, tmp_path):
    design = np.asarray(formulaic.model_matrix(formula, ROWS))
    residuals = ROWS["y"] - design @ np.linalg.lstsq(design, ROWS["y"])[0]
    fit = mk.fit(ROWS, 1, {"y": mk.Regression(formula)})
    assert_allclose(fit.model.emission["y"].sd, np.sqrt(np.mean(residuals**2)), rtol=1e-9)
    assert fit.n_parameters == np.linalg.matrix_rank(design) + 1
    mk.save(fit.model, tmp_path / "model.json")
    assert mk.load(tmp_path / "model.json").log_likelihood(ROWS) == pytest.approx(fit.log_likelihood)


def test_a_spline_beside_an_intercept_keeps_its_degrees_of_freedom():
    assert mk.fit(ROWS, 1, {"y": mk.Regression("cr(x, df=4)")}).n_parameters == 6


def test_a_regression_with_no_terms_has_a_mean_of_zero():
    expected = mk.fit(ROWS, 2, {"z": mk.Gaussian()}, fixed={"emission.z.mean": [0, 0]}, rng=0)
    fit = mk.fit(ROWS, 2, {"z": mk.Regression("0")}, rng=0)
    assert fit.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-4)
    assert fit.model.forecast(2).mean["z"].tolist() == [0, 0]
    assert list(fit.standard_errors()) == ["initial", "transition", "emission.z.sd"]


@pytest.mark.parametrize("structure", [mk.Logit, lambda formula: mk.ContinuousTime(formula=formula)])
def test_transitions_need_a_term(structure):
    with pytest.raises(mk.ModelError, match=r"no terms|intercept"):
        mk.fit(ROWS.assign(t=range(300)), 2, {"y": mk.Gaussian()}, transition=structure("0"), time="t")
