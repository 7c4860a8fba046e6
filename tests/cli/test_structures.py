import numpy as np
import pandas as pd
import pytest
from definitions import CASES, table_of
from numpy.testing import assert_allclose

import markova as mk

ROWS = {"sequence": "id", "time": "t"}
FITS = {
    "logit start": "--states 3 --column y --covariates x+group --covariate-lag 1 --initial-covariates z",
    "poisson regression": "--states 2 --column count:poisson --regressors x --lags 2 --shared x",
    "vector autoregression": "--states 1-2 --column y,z --lags 1",
    "mean form": "--states 2 --column y --regressors z --lags 2 --form mean --shared lags --shared sd",
    "poisson stays": "--states 2 --column y --durations poisson",
    "continuous with an exact state": "--states a,b,dead --column y --continuous --moves a:b,a:dead,b:dead "
    "--exact dead=999 --covariates x",
}


@pytest.mark.parametrize("name", FITS)
def test_every_command_works_with_each_structure(markova, rng, name):
    truth = CASES[name](rng).model
    mk.save(truth, "truth.json")
    schedule = table_of(rng, 400).drop(columns=list(truth.columns)).assign(id=np.arange(400) // 10)
    schedule.to_csv("rows.csv", index=False)
    assert not markova("sample truth.json --future rows.csv --sequence id --time t --seed 0 -o data.csv").failure
    assert not markova(f"fit data.csv {FITS[name]} --sequence id --time t -o m.json").failure
    model, table = mk.load("m.json"), pd.read_csv("data.csv")
    smoothed = markova("smooth m.json data.csv").table().iloc[:, -model.n_states :].replace("", "nan").astype(float)
    assert_allclose(smoothed, model.smooth(table, **ROWS), atol=1e-12)
    states = model.decode(table, **ROWS).states
    assert markova("decode m.json data.csv").table().state.tolist() == ["" if s is None else str(s) for s in states]

    past = table[table.id == table.id.value_counts().idxmax()]
    past[:-2].to_csv("past.csv", index=False)
    past[-2:].drop(columns=["id", *truth.columns]).to_csv("future.csv", index=False)
    ahead = markova("forecast m.json --after past.csv --future future.csv").table()
    assert_allclose(
        ahead.iloc[:, 3 : 3 + model.n_states].astype(float),
        model.forecast(past[-2:], past[:-2], **ROWS).state_probabilities,
    )
    for command in (
        "show m.json --format table",
        "paths m.json past.csv",
        "report m.json data.csv -o r.html",
        "decode m.json data.csv --segments",
    ):
        assert not markova(command).failure
    assert not markova("fit data.csv --start m.json").failure


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--durations poisson --covariates x", "cannot go with"),
        ("--exact 1", "Add --continuous"),
        ("--continuous", "Name its column with --time"),
        ("--moves 0-1", "pairs such as"),
        ("--covariates w", "no column 'w'"),
        ("--covariates x", "'x' is missing in line 3"),
    ],
)
def test_mistakes_are_named(markova, options, words):
    pd.DataFrame({"y": [0.1, 2.5, 1.2, 4.4], "x": [1, None, 3, 5]}).to_csv("d.csv", index=False)
    assert words in markova(f"fit d.csv --states 2 --column y {options}").failure
