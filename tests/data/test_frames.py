import datetime

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from support import two_regimes

import markova as mk

each_library = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
WHERE = {"sequence": "id", "time": "t"}
ROWS = {
    "id": ["b", "a", "b", "a", "b"],
    "t": [3, 2, 1, 1, 2],
    "y": [0.1, 4.0, 3.5, None, -1.0],
    "word": ["no", None, "yes", "yes", "no"],
}
MODEL = two_regimes().replace(
    states=["calm", "wild"],
    emission={"y": mk.Gaussian([0, 3], [1, 1.5]), "word": mk.Categorical([[0.8, 0.2], [0.3, 0.7]], ["no", "yes"])},
)
IN_ORDER = [[[3.5, "yes"], [-1.0, "no"], [0.1, "no"]], [[None, "yes"], [4.0, None]]]
BACK = [2, 4, 0, 3, 1]


@each_library
def test_every_call(frame):
    data = frame(ROWS)
    assert_allclose(
        MODEL.log_likelihood(data, per_sequence=True, **WHERE), MODEL.log_likelihood(IN_ORDER, per_sequence=True)
    )
    for query in (MODEL.filter, MODEL.smooth):
        found = query(data, **WHERE)
        assert type(found) is type(data)
        assert nw.from_native(found).columns == ["calm", "wild"]
        assert_allclose(nw.from_native(found).to_numpy(), np.vstack(query(IN_ORDER))[BACK])
    path = MODEL.decode(data, **WHERE)
    assert path.states == ["calm", "wild", "wild", "wild", "calm"]
    assert path.segments() == [("b", 0, 1, "wild"), ("b", 1, 3, "calm"), ("a", 0, 2, "wild")]
    assert nw.from_native(path.to_frame()).to_dict(as_series=False) == {
        "id": ROWS["id"],
        "t": ROWS["t"],
        "state": path.states,
    }
    for drawn in (path, *MODEL.sample_paths(data, 2, rng=0, **WHERE)):
        assert MODEL.log_probability(data, drawn, **WHERE) == pytest.approx(drawn.log_probability)
    assert_allclose(MODEL.pairwise(data, **WHERE).sum(axis=0), MODEL.expected_transitions(data, **WHERE))
    assert_allclose(MODEL.forecast(2, data, **WHERE)[1].mean["y"], MODEL.forecast(2, IN_ORDER[1]).mean["y"])
    assert nw.from_native(MODEL.pseudo_residuals(data, **WHERE)).shape == (5, 1)
    one = frame({name: values[::2] for name, values in ROWS.items()})
    assert (
        MODEL.best_paths(one, 1, time="t")[0].states
        == MODEL.enumerate_paths(one, time="t")[0].states
        == path.states[::2]
    )


def test_a_pandas_index_comes_back():
    data = pd.DataFrame(ROWS, index=pd.Index([9, 9, 1, 5, 0], name="row")).convert_dtypes()
    for found in (MODEL.smooth(data, **WHERE), MODEL.decode(data, **WHERE).to_frame(), two_regimes().filter(data["y"])):
        pd.testing.assert_index_equal(found.index, data.index)
    assert_allclose(MODEL.smooth(data, **WHERE), MODEL.smooth(pl.DataFrame(ROWS), **WHERE).to_numpy())


def test_series_and_categories():
    expected = two_regimes().log_likelihood(ROWS["y"])
    assert {
        two_regimes().log_likelihood(s)
        for s in (pd.Series(ROWS["y"]), pl.Series(ROWS["y"]), pa.chunked_array([ROWS["y"]]))
    } == {expected}
    expected = MODEL.log_likelihood(IN_ORDER)
    for data in (
        pd.DataFrame(ROWS).astype({"id": "category", "word": "category"}),
        pl.DataFrame(ROWS).cast({pl.String: pl.Categorical}),
    ):
        assert MODEL.log_likelihood(data, **WHERE) == pytest.approx(expected)


@each_library
def test_times_sort_as_times(frame):
    day = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
    for spell in (
        lambda t: day + datetime.timedelta(t),
        lambda t: datetime.date(2020, t, 1),
        lambda t: str(8 + t),
        lambda t: f"2020-0{t}-01",
    ):
        data = frame(ROWS | {"t": [spell(t) for t in ROWS["t"]]})
        assert MODEL.log_likelihood(data, **WHERE) == pytest.approx(MODEL.log_likelihood(IN_ORDER))
    with pytest.raises(mk.DataError, match=r"ambiguous.*dayfirst=True"):
        MODEL.smooth(frame(ROWS | {"t": [f"0{t}/02/2020" for t in ROWS["t"]]}), **WHERE)


@each_library
def test_bad_frames(frame):
    for data, where, message in [
        (ROWS, {"time": "t"}, "repeated.*sequence="),
        (ROWS, {"sequence": "ID"}, "Did you mean 'id'"),
        (ROWS | {"id": ["a", None, "a", "a", "a"]}, WHERE, "empty in row 1"),
        (ROWS | {"y": [0.0, 0.0, np.inf, 0.0, 0.0]}, WHERE, "column 'y', row 2"),
        ({"y": [1.0]}, {}, "no column 'word'"),
    ]:
        with pytest.raises(mk.DataError, match=message):
            MODEL.smooth(frame(data), **where)
    with pytest.raises(mk.DataError, match=r"emission=\{"):
        mk.fit(frame(ROWS), 2, mk.Gaussian(), **WHERE)


@each_library
def test_a_fitted_model_remembers_its_columns(frame, rng):
    y = two_regimes().sample(200, rng=rng).observations
    fit = mk.fit(frame({"t": np.arange(200) ** 2, "y": y}), 2, mk.Gaussian(), time="t", rng=0)
    assert "unevenly spaced" in fit.summary()
    assert "emission.mean" in fit.model.parameters()
    assert (
        fit.model.log_likelihood(frame({"other": -y, "y": y}), time=False)
        == fit.model.log_likelihood(y)
        == pytest.approx(fit.log_likelihood)
    )


def test_named_columns_are_sampled_and_streamed():
    drawn, stream = MODEL.sample(20, rng=0).observations, MODEL.stream()
    assert_allclose([stream.update(row) for row in drawn.to_dict("records")], MODEL.filter(drawn))


def test_a_path_and_the_callers_frame_do_not_change_each_other():
    data = pd.DataFrame(ROWS).rename(columns={"id": "state"})
    path = MODEL.decode(data, sequence="state", time="t")
    before = path.to_frame()
    edited = path.to_frame()
    edited.loc[0, "t"] = 99
    assert data["t"].tolist() == ROWS["t"]
    data["t"], data.index = 0, data.index[::-1]
    pd.testing.assert_frame_equal(path.to_frame(), before)
    assert before.columns.tolist() == ["state_", "t", "state"]


def test_labelled_parameters_are_read_by_label():
    back = ["wild", "calm"]
    word = pd.DataFrame([[0.7, 0.3], [0.2, 0.8]], back, ["yes", "no"])
    labelled = MODEL.replace(
        initial=pd.Series(MODEL.initial[::-1], back),
        transition=pd.DataFrame(MODEL.transition[::-1, ::-1], back, back),
        emission={"y": mk.Gaussian(pd.Series([3, 0], back), [1, 1.5]), "word": mk.Categorical(word, ["no", "yes"])},
    )
    for name, values in MODEL.parameters().items():
        assert_allclose(labelled.parameters()[name], values)


def test_rows_by_name_by_mask_and_with_a_zone():
    data, stream = pd.DataFrame(ROWS)[["word", "y"]], MODEL.stream()
    assert_allclose([stream.update(row) for row in data.itertuples(index=False)], MODEL.filter(data))
    zoned = data.assign(t=[f"2020-01-01T12:00-0{n}:00" for n in range(5)])[::-1]
    assert MODEL.log_likelihood(zoned, time="t") == MODEL.log_likelihood(data)
    pairs, masked = two_regimes([[0, 0], [3, 3]]), np.ma.array([[0.0, 999], [1, 1]], mask=[[0, 1], [0, 0]])
    assert pairs.log_likelihood(list(masked)) == pairs.log_likelihood([[0, None], [1, 1]])
    assert_allclose(pairs.stream().update(masked[0]), pairs.filter(masked)[0])
