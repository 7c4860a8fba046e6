"""Chunked data gives the answers of the same data in memory."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from definitions import CASES, table_of
from families import FAMILIES
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_same_fit, rows, two_regimes

import markova as mk

WHERE = {"sequence": "id", "time": "t"}
EM = {"method": "em", "max_iterations": 3, "tolerance": 0}


def assert_same_answers(model, whole, chunks, **where):
    def table(found):
        return found if isinstance(found, np.ndarray) else found.lazy().collect().to_numpy()

    logs = model.log_likelihood(whole, per_sequence=True, **where)
    assert_allclose(model.log_likelihood(chunks, per_sequence=True, **where), logs, rtol=1e-11)
    for query in (model.filter, model.smooth):
        assert_allclose(table(query(chunks, **where)), table(query(whole, **where)), atol=1e-10)
    path, expected = model.decode(chunks, **where), model.decode(whole, **where)
    assert_allclose(path.log_probability, expected.log_probability, rtol=1e-11)
    assert_array_equal(path.indices, expected.indices)
    assert path.segments() == expected.segments()
    if not isinstance(whole, np.ndarray):
        assert path.to_frame().collect().equals(expected.to_frame())


@settings(max_examples=40)
@given(
    st.integers(0, 2**32),
    st.sampled_from(["dense", "sticky", "onward", "periodic", "ending"]),
    st.lists(st.sampled_from([0, 1, 7, 90, 700]), min_size=1, max_size=4),
    st.sampled_from([16, 50, 300]),
)
def test_any_chain_cut_anywhere(seed, kind, lengths, size):
    rng = np.random.default_rng(seed)
    moves = rows(rng, 3, 3)
    moves = {
        "sticky": 0.999 * np.eye(3) + 0.001 * moves,
        "onward": [[0.99, 0.01, 0], [0, 0.99, 0.01], [0, 0, 1]],
        "periodic": np.roll(np.eye(3), 1, axis=1),
    }.get(kind, moves)
    emission = mk.Gaussian(rng.normal(0, rng.choice([0.3, 20]), 3), [1, 1.5, 2])
    model = mk.HMM(
        initial=[0.5, 0.3, 0.2], transition=moves, emission=emission, final=[1] if kind == "ending" else None
    )
    x = rng.normal(0, 3, sum(lengths))
    x[100:190] = np.nan
    assert_same_answers(model, x, mk.Chunks(x, size), lengths=lengths)
    if sum(lengths) > 80:
        options = {"start": model, "lengths": lengths, "method": "em", "max_iterations": 1}
        found, expected = mk.fit(mk.Chunks(x, size), **options), mk.fit(x, **options)
        assert_allclose(found.history[0], expected.history[0], rtol=1e-11)
        assert_allclose(found.model.transition, expected.model.transition, atol=1e-9)
        assert found.n_observations == expected.n_observations


@pytest.mark.parametrize("name", CASES)
def test_every_structure(name, rng):
    model = CASES[name](rng).model
    ids = np.repeat(np.arange(5), [170, 9, 12, 100, 9])
    schedule = table_of(rng, 300).drop(columns=list(model.columns)).assign(id=ids)
    table = pl.from_pandas(model.sample(schedule, rng=rng, **WHERE).observations)
    chunks = mk.Chunks(table.lazy(), 70)
    assert_same_answers(model, table, chunks, **WHERE)
    options = {"start": model, "weights": [1.5, 0, 2, 1, 3], **WHERE}
    if isinstance(model._parts.durations, mk.NegativeBinomial):  # its update is a search, which rounding can steer
        assert mk.fit(chunks, **options).log_likelihood == pytest.approx(
            mk.fit(table, **options).log_likelihood, rel=1e-9
        )
    else:
        assert_same_fit(mk.fit(chunks, **options, **EM), mk.fit(table, **options, **EM))


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_is_fitted_from_bounded_statistics(name, rng):
    model = mk.HMM(initial=[0.5, 0.5], transition=[[0.9, 0.1], [0.2, 0.8]], emission=FAMILIES[name][0])
    x = model.sample(4000, rng=rng).observations
    if x.dtype.kind != "U":
        x = np.where(rng.random(x.shape) < 0.02, np.nan, x)
    design = mk.fit(x, start=model, max_iterations=0)._setup.design
    closed = model.emission.updates_exactly(design.rules[0])
    options = {"start": model} | (EM if closed else {})
    found, expected = mk.fit(mk.Chunks(x, 1500), **options), mk.fit(x, **options)
    assert_allclose(found.log_likelihood, expected.log_likelihood, rtol=1e-10)
    if closed:
        assert_same_fit(found, expected)


@pytest.fixture
def panel(rng):
    x = two_regimes().sample(900, rng=rng).observations
    table = pl.DataFrame({"id": np.repeat(["c", "a", "b"], [500, 30, 370]), "t": np.arange(900), "x": x})
    return table.with_columns(note=pl.lit("unused"))


@pytest.mark.parametrize("order", ["sorted", "interleaved", "shuffled"])
def test_a_folder_in_any_order_of_rows(order, panel, rng, tmp_path):
    table = {"interleaved": panel.sort(pl.col("t").rank().over("id")), "shuffled": panel[rng.permutation(900)]}
    table = table.get(order, panel)
    for n, part in enumerate(table.iter_slices(75)):
        part.write_parquet(tmp_path / f"part.{n}.parquet")
    (tmp_path / "_SUCCESS").touch()
    model = two_regimes().replace(columns="x")
    for data in (mk.Chunks(tmp_path, 64), str(tmp_path)):
        assert_same_answers(model, table, data, **WHERE)
    assert_same_answers(model, table, mk.Chunks(tmp_path, 64), sequence="id")
    assert_same_answers(model, table, mk.Chunks(tmp_path, 64), time="t", lengths=[300, 0, 600])
    found, expected = (mk.fit(data, start=model, **WHERE, **EM) for data in (mk.Chunks(tmp_path, 64), table))
    assert_same_fit(found, expected)
    assert_allclose(found.standard_errors()["emission.mean"], expected.standard_errors()["emission.mean"], rtol=1e-5)


def test_a_fit_from_nothing_finds_what_only_one_chunk_shows(rng, tmp_path):
    model = mk.HMM(
        initial="stationary",
        transition=[[0.98, 0.02], [0.05, 0.95]],
        emission={"x": mk.Gaussian([0, 3], [1, 1]), "word": mk.Categorical([[0.8, 0.2], [0.3, 0.7]], ["a", "b"])},
    )
    table = pd.DataFrame(model.sample(150_000, rng=rng).observations).assign(known=None)
    table.loc[77_777, "word"], table.loc[88_888, "known"] = "rare", "seen"
    table.to_parquet(path := tmp_path / "rows.parquet")
    options = {"states": 2, "emission": {"x": mk.Gaussian(), "word": mk.Categorical()}, "rng": 0}
    found, expected = mk.fit(mk.Chunks(path, 40_000), **options), mk.fit(table, **options)
    assert found.model.emission["word"].symbols == ("a", "b", "rare")
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-4)
    assert found.n_parameters == expected.n_parameters
    labelled = mk.fit(mk.Chunks(path, 40_000), labels="known", **options)
    assert "seen" in labelled.model.states
    assert labelled.log_likelihood == pytest.approx(expected.log_likelihood, abs=8)
    with pytest.raises(mk.DataError, match="in memory"):
        found.bootstrap(2)


def test_a_memory_map_is_chunked_unasked(rng, tmp_path):
    np.save(tmp_path / "x.npy", x := two_regimes().sample(2**22 + 9, rng=rng).observations)
    mapped, model = np.load(tmp_path / "x.npy", mmap_mode="r"), two_regimes()
    path = model.decode(mapped)
    assert isinstance(path.indices, np.memmap)
    assert_array_equal(path.indices, model.decode(x).indices)
    assert_same_fit(mk.fit(mapped, start=model, **EM), mk.fit(x, start=model, **EM))


def test_errors_name_the_place_in_the_whole(panel, tmp_path):
    model = two_regimes().replace(columns="x")
    with pytest.raises(mk.DataError, match="row 777 "):
        model.smooth(mk.Chunks(panel.with_columns(panel["x"].scatter(777, np.inf)).lazy(), 64), **WHERE)
    for row in (63, 70):
        with pytest.raises(mk.DataError, match=f"repeated.* row {row} .* row {row + 1} "):
            model.smooth(mk.Chunks(panel.with_columns(panel["t"].clone().scatter(row + 1, row)).lazy(), 64), **WHERE)
    with pytest.raises(mk.DataError, match=r"no column 'ID'.*'note'"):
        model.decode(panel.lazy(), sequence="ID")
    with pytest.raises(mk.DataError, match="into memory"):
        model.best_paths(panel.lazy(), 2)
    (tmp_path / "cut.parquet").write_bytes(b"PAR1 and no more")
    with pytest.raises(mk.DataError, match="whole Parquet"):
        model.decode(tmp_path)
    onward = mk.HMM(
        initial=[1, 0], transition=[[0.9, 0.1], [0, 1]], emission=mk.Categorical([[0.5, 0.5, 0], [0, 0.5, 0.5]])
    )
    x = np.array([0] * 5 + [2] + [1] * 100 + [0] + [1] * 50 + [2, 0])
    assert onward.log_likelihood(mk.Chunks(x, 16)) == -np.inf
    for call in (onward.smooth, onward.decode, lambda data: mk.fit(data, start=onward)):
        with pytest.raises(mk.ImpossibleSequenceError, match="step 106"):
            call(mk.Chunks(x, 16))
