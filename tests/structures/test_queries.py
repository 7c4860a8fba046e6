"""Every query of every structure, against its definition."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from definitions import CASES, table_of
from numpy.testing import assert_allclose
from support import assert_same_model

import markova as mk
from markova.inference import chain

WHERE = {"time": "t"}


@pytest.fixture(params=CASES)
def case(request, rng):
    return CASES[request.param](rng)


def data_for(case, rng, rows):
    table = table_of(rng, rows + case.lags)
    if case.model._parts.emissions.marks:
        table.loc[len(table) - 1, "y"] = 999 if rows > 1 else 0
    elif not case.lags and rows > 2:
        table.loc[1, "y"] = np.nan
    return table


def marginals(paths, states):
    every, weights = np.array(list(paths)), np.array(list(paths.values()))
    return np.einsum("p,ptk->tk", weights, np.eye(states)[every]) / weights.sum()


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_queries_agree_with_the_definition(case, rng, rows):
    model, table, lags = case.model, data_for(case, rng, rows), case.lags
    paths, one = case.paths(table), np.eye(case.model.n_states)
    total, ranked = sum(paths.values()), sorted((p for p in paths if paths[p] > 0), key=paths.get, reverse=True)
    assert_allclose(model.log_likelihood(table, **WHERE), np.log(total), rtol=1e-11)
    smoothed, filtered = model.smooth(table, **WHERE), model.filter(table, **WHERE)
    assert smoothed[:lags].isna().all(axis=None)
    assert_allclose(smoothed[lags:], marginals(paths, len(one)), atol=1e-11)
    assert_allclose(
        filtered[lags:], [marginals(case.paths(table[: lags + t + 1]), len(one))[-1] for t in range(rows)], atol=1e-11
    )

    pairs = sum(w * one[list(p[:-1])][:, :, None] * one[list(p[1:])][:, None] for p, w in paths.items()) / total
    assert_allclose(model.pairwise(table, **WHERE), pairs, atol=1e-11)
    assert_allclose(model.expected_transitions(table, **WHERE), pairs.sum(axis=0), atol=1e-11)

    best = model.decode(table, **WHERE)
    assert best.states == [None] * lags + list(ranked[0])
    for found in ([best], model.best_paths(table, 6, **WHERE), model.enumerate_paths(table, **WHERE)[: len(ranked)]):
        assert [tuple(path.indices[lags:]) for path in found] == ranked[: len(found)]
        assert_allclose(
            [path.log_probability for path in found], np.log([paths[p] for p in ranked[: len(found)]]), rtol=1e-10
        )
    assert_allclose(model.log_probability(table, best, **WHERE), np.log(paths[ranked[0]]), rtol=1e-10)
    right = max(ranked, key=lambda p: smoothed.to_numpy()[np.arange(rows) + lags, list(p)].sum())
    assert tuple(model.decode(table, method="posterior", **WHERE).indices[lags:]) == right

    draws = model.sample_paths(table, 1500, rng=0, **WHERE)
    assert_allclose(np.mean([one[p.indices[lags:]] for p in draws], axis=0), smoothed[lags:], atol=0.06)
    assert_allclose(draws[0].log_probability, np.log(paths[tuple(draws[0].indices[lags:])]), rtol=1e-10)


def test_sequences_in_any_order_and_library_are_answered_one_by_one(case, rng):
    tables = [data_for(case, rng, rows).assign(id=n) for n, rows in enumerate([7, 1, 30, 4, 2] * 3)]
    tables.append(table_of(rng, max(case.lags, 1)).assign(id=-1))
    mixed = pd.concat(tables, ignore_index=True).sample(frac=1, random_state=0)
    together = case.model.smooth(pl.from_pandas(mixed), sequence="id", **WHERE)
    assert together.null_count().row(0)[0] == case.lags * len(tables)
    apart = pd.concat([case.model.smooth(table, **WHERE) for table in tables], ignore_index=True)
    assert_allclose(together.to_numpy(), apart.loc[mixed.index], atol=1e-11)
    best = sum(case.model.decode(table, **WHERE).log_probability for table in tables)
    assert_allclose(case.model.decode(mixed, sequence="id", **WHERE).log_probability, best, rtol=1e-11)
    assert case.model.log_likelihood(mixed[:0], **WHERE) == 0


def test_a_stream_is_the_filter_and_a_forecast_is_a_filter_of_nothing(case, rng):
    model, table = case.model, data_for(case, rng, 12)
    stream = model.stream(lag=2, **WHERE)
    found = [stream.update(row) for row in table[:5].to_dict("records")] + list(stream.extend(table[5:9]))
    assert_allclose(found, model.filter(table[:9], **WHERE), atol=1e-11)
    assert_allclose(stream.log_likelihood, model.log_likelihood(table[:9], **WHERE), rtol=1e-11)
    assert_allclose(stream.smoothed, model.smooth(table[:9], **WHERE).iloc[-3], atol=1e-11)
    blank = table.astype(dict.fromkeys(model.columns, float))
    blank.loc[9:, list(model.columns)] = np.nan
    coming = table[9:].drop(columns=list(model.columns))
    for future in (stream.forecast(coming), model.forecast(coming, table[:9], **WHERE)):
        assert_allclose(future.state_probabilities, model.filter(blank, **WHERE)[9:], atol=1e-11)


def test_a_forecast_describes_what_is_sampled(case, rng):
    """From a sequence's start or, with lags, given its last rows: weigh sampled futures by the definition."""
    model, table, lags = case.model, data_for(case, rng, 4), case.lags
    future = model.forecast(table[-3:], table[:-3], **WHERE)
    key = next(iter(future.mean))
    column, (low, high) = (
        key[0] if isinstance(key, tuple) else key,
        np.moveaxis(future.quantile([0.2, 0.8])[key], -1, 0),
    )
    assert (low <= high).all()
    if column != "y" or isinstance(key, tuple) or model._parts.emissions.marks:
        return
    # Integrate the likelihood over the next two responses, with every other column missing.
    grid = np.linspace(-11, 11, 89)
    head = table[: lags + 3].assign(count=lambda own: own["count"].where(own.index <= lags))
    many = pd.concat([head] * len(grid) ** 2, keys=range(len(grid) ** 2), names=["id", "row"]).reset_index()
    many.loc[many.row == lags + 1, "y"], many.loc[many.row == lags + 2, "y"] = np.repeat(grid, 89), np.tile(grid, 89)
    density = np.exp(model.log_likelihood(many, sequence="id", per_sequence=True, **WHERE)).reshape(89, 89)
    for step, shares in enumerate([density.sum(axis=1) / density.sum(), density.sum(axis=0) / density.sum()]):
        assert_allclose(future.mean[key][step], shares @ grid, atol=1e-4)
        assert_allclose(
            np.interp([low[step], high[step]], grid, np.cumsum(shares) - shares / 2), [0.2, 0.8], atol=0.012
        )


def test_samples_have_standard_residuals_and_moves_made_in_waves_change_nothing(case, rng, monkeypatch):
    schedule = table_of(rng, 6000).drop(columns=list(case.model.columns))
    where = WHERE | {"sequence": "id"}
    table = case.model.sample(schedule.assign(id=np.arange(6000) // 1500), rng=1, **where).observations
    if case.model._parts.emissions.marks:
        table = case.model.sample(schedule.assign(id=np.arange(6000) // 6), rng=1, **where).observations
        assert (table.y == 999).any()
        assert ((table.y == 999) == ~table.t.isin(schedule.t)).all()
    residuals = case.model.pseudo_residuals(table, rng=0, **where).dropna()
    assert_allclose([residuals.mean(), residuals.std() - 1], 0, atol=4 / len(residuals) ** 0.5)
    held = case.model.smooth(table, **where), case.model.decode(table, **where)
    monkeypatch.setattr(chain, "HELD_MOVES", 2000)
    assert_allclose(case.model.smooth(table, **where), held[0], atol=1e-11)
    assert case.model.decode(table, **where).states == held[1].states


@pytest.mark.parametrize("suffix", ["json", "toml"])
def test_a_structure_is_saved_copied_and_described(case, tmp_path, rng, suffix):
    mk.save(case.model, tmp_path / f"m.{suffix}")
    table = data_for(case, rng, 9)
    for again in (mk.load(tmp_path / f"m.{suffix}"), pickle.loads(pickle.dumps(case.model)), case.model.replace()):
        assert_same_model(again, case.model)
        assert again.log_likelihood(table, **WHERE) == case.model.log_likelihood(table, **WHERE)
    assert "<table>" in case.model._repr_html_()
