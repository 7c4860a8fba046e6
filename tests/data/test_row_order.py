"""Rows reach the model in the right order and the right sequences, or there is an error."""

import datetime
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import two_regimes

import markova as mk

MODEL = two_regimes().replace(emission={"x": mk.Gaussian([0, 3], [1, 1])}, initial=[0.9, 0.1])
KEYS = {"sequence": "id", "time": "t"}
VALUES = two_regimes().sample(240, rng=0).observations
PANEL = pd.DataFrame({"id": np.repeat(["a", "b", "c"], 80), "t": np.tile(np.arange(80), 3), "x": VALUES})
DAYS = pd.date_range("2024-01-05", periods=40)
SERIES = pd.Series(VALUES[:40], DAYS)
EXPECTED = MODEL.log_likelihood(VALUES[:40])


@pytest.fixture(scope="module")
def fit():
    return mk.fit(PANEL.sort_values("t", ascending=False), 2, {"x": mk.Gaussian()}, rng=0, **KEYS)


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.table, lambda f: pl.from_pandas(f).lazy()])
def test_queries_use_the_remembered_columns(fit, convert):
    shuffled = convert(PANEL.sample(frac=1, random_state=0).reset_index(drop=True))
    assert fit.model.log_likelihood(shuffled) == pytest.approx(fit.log_likelihood)
    assert_array_equal(fit.model.decode(shuffled).indices, fit.model.decode(shuffled, **KEYS).indices)
    assert mk.fit(shuffled, start=fit.model, max_iterations=0).log_likelihood == pytest.approx(fit.log_likelihood)


def test_other_calls_use_the_remembered_columns(fit):
    model, backward = fit.model, PANEL[::-1]
    one = backward[backward["id"] == "a"]
    assert_allclose(model.forecast(2, after=one).mean["x"], model.forecast(2, after=VALUES[:80]).mean["x"])
    assert_allclose(model.stream().extend(one), model.filter(VALUES[:80])[::-1])
    assert_allclose(mk.OnlineLearner(model).extend(one), model.filter(VALUES[:80])[::-1])
    assert mk.Classifier({"only": model}).log_likelihoods(backward).sum() == pytest.approx(fit.log_likelihood)
    assert len(mk.fit_each(backward, start=model, max_iterations=1)) == 3


def test_false_opts_out_of_a_remembered_column(fit):
    model, backward = fit.model, PANEL[::-1]
    assert model.log_likelihood(backward, sequence=False, time=False) == model.log_likelihood(VALUES[::-1])
    assert model.log_likelihood(backward, time=False) == pytest.approx(
        model.log_likelihood(VALUES[::-1], lengths=[80] * 3)
    )


def test_an_absent_time_column_is_named(fit):
    with pytest.raises(mk.DataError, match="column 't'") as caught:
        fit.model.smooth(PANEL.rename(columns={"t": "date"}))
    assert (caught.value.argument, caught.value.value) == ("time", "t")


def test_a_lone_sequence_may_lack_the_sequence_column(fit):
    one = PANEL[:80].drop(columns="id").sample(frac=1, random_state=0)
    assert fit.model.log_likelihood(one) == pytest.approx(fit.model.log_likelihood(VALUES[:80]))
    assert fit.model.log_likelihood(PANEL.rename(columns=str.upper).rename(columns={"X": "x"})) == pytest.approx(
        fit.log_likelihood
    )


def test_several_sequences_may_not_lack_the_sequence_column(fit):
    renamed = PANEL.rename(columns={"id": "patient"})
    with pytest.raises(mk.DataError, match=r"repeated.*'id'"):
        fit.model.smooth(renamed)
    with pytest.raises(mk.DataError, match=r"'id'.*sequence='patient'"):
        fit.model.smooth(renamed.assign(t=renamed["t"] + np.repeat([0.1, 0.2, 0.3], 80)))


@pytest.mark.parametrize("index", [DAYS, DAYS.tz_localize("Asia/Tokyo"), DAYS.to_period(), pd.Index(DAYS.date)])
def test_a_date_index_orders_the_rows(index):
    series = SERIES.set_axis(index).sample(frac=1, random_state=0)
    assert MODEL.log_likelihood(series) == MODEL.log_likelihood(series.to_frame("x")) == EXPECTED
    assert_allclose(MODEL.smooth(series).sort_index(), MODEL.smooth(VALUES[:40]))
    assert_allclose(MODEL.forecast(1, after=series).mean["x"], MODEL.forecast(1, after=VALUES[:40]).mean["x"])
    assert MODEL.log_likelihood(series, time=False) == MODEL.log_likelihood(series.to_numpy())


def test_each_series_in_a_list_is_ordered_by_its_index():
    items = [SERIES[::-1], SERIES]
    assert_allclose(MODEL.log_likelihood(items, per_sequence=True), [EXPECTED] * 2)
    first, second = MODEL.smooth(items)
    assert_allclose(first[::-1], second)
    first, second = MODEL.decode(items)
    assert first.states[::-1] == second.states
    assert [segment[1:] for segment in first.segments()] == [segment[1:] for segment in second.segments()]


def test_labels_stay_with_their_rows_under_a_date_index():
    labels = pd.Series(np.where(SERIES > 1.5, "high", "low"), DAYS)
    forward, backward = (mk.fit(SERIES[::step], labels=labels[::step], emission=mk.Gaussian()) for step in (1, -1))
    assert backward.log_likelihood == pytest.approx(forward.log_likelihood)


def test_keys_can_name_index_levels():
    indexed = PANEL.set_index(["id", "t"])[::-1]
    assert MODEL.log_likelihood(indexed, **KEYS) == pytest.approx(MODEL.log_likelihood(PANEL, **KEYS))
    assert MODEL.decode(indexed, **KEYS).to_frame().columns.tolist() == ["state"]


def test_a_date_index_may_repeat_only_if_it_is_in_order():
    tied = SERIES.set_axis(DAYS[:20].repeat(2))
    assert MODEL.log_likelihood(tied) == EXPECTED
    with pytest.raises(mk.DataError, match=r"repeated in the index.*sequence="):
        MODEL.log_likelihood(pd.concat([SERIES, SERIES]))


@pytest.mark.parametrize(
    "dates",
    [
        DAYS,
        DAYS.date,
        DAYS.to_period(),
        *map(DAYS.strftime, ["%Y-%m-%d", "%m/%d/%Y", "%d-%b-%y", "%b %d, %Y", "%Y%m%d"]),
    ],
)
def test_a_date_column_that_runs_backwards_is_refused(dates):
    frame = pd.DataFrame({"when": dates, "x": VALUES[:40]})
    assert MODEL.log_likelihood(frame) == MODEL.log_likelihood(frame[::-1], time="when") == EXPECTED
    with pytest.raises(mk.DataError, match=r"'when' run backwards.*time='when'.*time=False"):
        MODEL.log_likelihood(frame[::-1])
    with pytest.raises(mk.DataError, match="run backwards"):
        MODEL.log_likelihood(dd.from_pandas(frame[::-1].reset_index(drop=True), 3))


def test_years_and_text_indexes_that_run_backwards_are_refused():
    years = pd.DataFrame({"Year": range(2020, 1980, -1), "x": VALUES[:40]})
    for data in (years, pl.from_pandas(years).lazy(), SERIES.set_axis(DAYS.strftime("%Y-%m-%d"))[::-1]):
        with pytest.raises(mk.DataError, match="run backwards"):
            MODEL.log_likelihood(data)


def test_columns_that_do_not_order_the_rows_are_left_alone(rng):
    frame = pd.DataFrame({"x": VALUES[:40], "depth": range(40, 0, -1), "born": rng.permutation(DAYS)})
    assert MODEL.log_likelihood(frame) == MODEL.log_likelihood(frame.assign(date=DAYS, due=DAYS[::-1])) == EXPECTED


@pytest.mark.parametrize("library", ["polars", "dask"])
def test_a_lazy_query_gives_the_eager_answer(library, rng):
    frame = pd.DataFrame({"id": np.repeat(np.arange(30), 200), "t": np.tile(np.arange(200), 30)})
    frame["x"] = two_regimes().sample(6000, rng=rng).observations
    if library == "polars":
        query = pl.from_pandas(frame).lazy().group_by("id", "t").agg(pl.col("x").mean())
        result = MODEL.decode(mk.Chunks(query, rows=500), **KEYS).to_frame().collect().to_pandas()
    else:
        query = dd.from_pandas(frame, 4).map_partitions(lambda part: part.sample(frac=1))
        result = MODEL.decode(query, **KEYS).to_frame().compute()
    assert result.sort_values(["id", "t"])["state"].tolist() == MODEL.decode(frame, **KEYS).states


def test_a_dask_date_index_orders_the_rows():
    assert MODEL.log_likelihood(dd.from_pandas(SERIES[::-1].to_frame("x"), 3, sort=False)) == pytest.approx(EXPECTED)
    tied = SERIES.set_axis(DAYS[:20].repeat(2)).to_frame("x")
    assert MODEL.log_likelihood(dd.from_pandas(tied, 3, sort=False)) == pytest.approx(EXPECTED)


def test_a_stream_cannot_go_back_in_time():
    stream = MODEL.stream()
    stream.extend(SERIES[20:])
    with pytest.raises(mk.DataError, match="not in order"):
        stream.extend(SERIES[:20])
    assert stream.steps == 20


@pytest.mark.parametrize(
    "times",
    [[20200131, 20200201, 20200301], ["20200131", "20200201", "20200301"], [20200131.0, 20200201.0, 20200301.0]],
)
def test_compact_dates_are_dates(times):
    model = MODEL.replace(transition=mk.ContinuousTime([[0, 0.1], [0.2, 0]], unit="day"))
    expected = model.log_likelihood(pd.DataFrame({"t": [0, 1, 30], "x": VALUES[:3]}), time="t")
    assert model.log_likelihood(pd.DataFrame({"t": times, "x": VALUES[:3]}), time="t") == pytest.approx(expected)
    stream = model.stream(time="t")
    for time, value in zip(times, VALUES, strict=False):
        stream.update({"t": time, "x": value})
    assert pickle.loads(pickle.dumps(stream)).log_likelihood == pytest.approx(expected)


def read_times(cells):
    return MODEL._parts.read_sequences(pl.DataFrame({"t": cells, "x": 0.0}), time="t").times.astype("M8[s]").tolist()


def test_numbers_that_are_not_all_dates_stay_numbers():
    times = [20200131, 20200132, 20200201]
    assert MODEL._parts.read_sequences(pl.DataFrame({"t": times, "x": 0.0}), time="t").times.tolist() == times


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2020-01-01 00:00:00+00", "2020-01-01"),
        ("2020-01-01T05:30:00+05:30", "2020-01-01"),
        ("2020-01-01 00:00:00 +0100", "2019-12-31 23:00"),
        ("2020-01-01 00:00:00 UTC", "2020-01-01"),
        ("20200131T120000Z", "2020-01-31 12:00"),
        ("202001311230", "2020-01-31 12:30"),
        ("31012020", "2020-01-31"),
        ("Mon, 13 Jan 2020 10:00:00 GMT", "2020-01-13 10:00"),
        ("March 3rd, 2020 12:05 AM", "2020-03-03 00:05"),
        ("1/13/2020 1:05:09 PM", "2020-01-13 13:05:09"),
        ("13. 1. 2020", "2020-01-13"),
        ("01SEP2020:12:00:00", "2020-09-01 12:00"),
        ("2020年1月13日", "2020-01-13"),
        ("2020-W05", "2020-01-27"),
        ("2020-01-06/2020-01-12", "2020-01-06"),
        ("2020Q2", "2020-04-01"),
        ("Q4 2020", "2020-10-01"),
        ("2020m11", "2020-11-01"),
        ("Sept 2020", "2020-09-01"),
        ("9:30", "1970-01-01 09:30"),
    ],
)
def test_date_spellings(cell, expected):
    assert read_times([cell]) == [datetime.datetime.fromisoformat(expected)]


@pytest.mark.parametrize(
    ("cells", "years"),
    [(["31-Jan-72", "31-Dec-65"], [1965, 1972]), (["31-Jan-01", "31-Dec-99"], [1999, 2001])],
)
def test_two_digit_years_are_in_one_span(cells, years):
    assert [time.year for time in read_times(cells)] == years


@pytest.mark.parametrize("cells", [["20-01-31", "20-02-01"], ["31-Dec-60", "31-Jan-20"], ["01/02/2020", "02/01/2020"]])
def test_ambiguous_dates_name_both_readings(cells):
    with pytest.raises(mk.DataError, match=r"ambiguous: .* \d{4}.* or \d{4}"):
        read_times(cells)


def test_a_month_of_days_decides_the_first_field():
    assert read_times(DAYS.strftime("%d/%m/%y").tolist()) == DAYS.to_pydatetime().tolist()


def test_chunks_share_one_reading_of_their_text():
    days = pd.date_range("2024-01-01", periods=40)
    cells = ["1,250"] * 39 + ["2,5"]
    query = pl.LazyFrame({"t": days.strftime("%d/%m/%Y").tolist(), "x": cells})
    expected = MODEL.log_likelihood([1.25] * 39 + [2.5])
    assert MODEL.log_likelihood(mk.Chunks(query, rows=5), time="t") == pytest.approx(expected)
