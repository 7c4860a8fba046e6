"""Containers and column types give the plain array's answer, or an error that names both readings."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from support import two_regimes

import markova as mk

MODEL = two_regimes().replace(initial=[0.9, 0.1])
VALUES = MODEL.sample(60, rng=0).observations
READS = ["".join(letters) for letters in np.random.default_rng(0).choice(list("ACGT"), (70, 30))]


@pytest.mark.parametrize("data", [[[2], [6], [4], [2]], ((2.0,), (6.0,), (4.0,), (2.0,))])
def test_a_nested_column_names_both_readings(data):
    for call in (MODEL.log_likelihood, lambda x: mk.fit(x, 2, mk.Poisson()), lambda x: mk.fit(x, 2, mk.Gaussian())):
        with pytest.raises(mk.DataError, match=r"4 sequences of 1 step.*one sequence of 4 steps.*lengths=\[4\]"):
            call(data)
    assert MODEL.log_likelihood(data, lengths=[4]) == MODEL.log_likelihood([2, 6, 4, 2])


def test_a_table_of_integers_names_both_readings():
    with pytest.raises(mk.DataError, match="read two ways"):
        mk.fit([[1, 2], [3, 4], [5, 7]], 1, mk.Gaussian())


@pytest.mark.parametrize("container", [list, tuple, np.array, pd.Series, pl.Series, lambda x: [s.encode() for s in x]])
def test_reads_are_not_learnt_as_words(container):
    with pytest.raises(mk.DataError, match=r"70 sequences of letters.*70 words"):
        mk.fit(container(READS), 2, mk.Categorical())
    assert mk.fit(container(READS), 1, mk.Categorical(symbols="ACGT")).n_observations == 70 * 30


def test_words_are_learnt_as_words():
    assert mk.fit(READS, 1, mk.Categorical(), lengths=[70]).n_observations == 70
    for words in (["ATG", "GCC", "TAA"] * 9, ["employed, full time", "looking for work"] * 9, ["the", "owl", "hoots"]):
        assert mk.fit(words, 1, mk.Categorical()).n_observations == len(words)


@pytest.mark.parametrize("lengths", [[5, 3, 4], np.array([5, 3, 4]), (6, 6)])
def test_lengths_are_not_taken_for_states(lengths):
    for function in (mk.fit, mk.fit_each):
        with pytest.raises(mk.ModelError, match="lengths="):
            function(VALUES[:12], lengths, mk.Gaussian())


def test_the_name_of_a_file_is_not_letters(tmp_path):
    (tmp_path / "rows.csv").write_text("x\n1\n")
    with pytest.raises(mk.DataError, match="name of a file"):
        mk.fit(str(tmp_path / "rows.csv"), 2, mk.Categorical())


@pytest.mark.parametrize(
    ("call", "argument"),
    [
        (lambda: mk.Gaussian(shared={"mean": [0, 1]}), "shared"),
        (lambda: mk.Regression(shared={"sd": False}), "shared"),
        (lambda: mk.Gaussian(["0", "1"], 1), "Gaussian mean"),
        (lambda: mk.Gaussian([0, 1], True), "Gaussian sd"),
        (lambda: mk.Categorical(smoothing=True), "smoothing"),
        (lambda: mk.ContinuousTime(exact=True), "exact"),
        (lambda: mk.OnlineLearner(MODEL, fixed={"transition": False}), "fixed"),
        (lambda: MODEL.replace(final={0: False, 1: True}), "final"),
        (lambda: MODEL.replace(columns={"x": 0}), "columns"),
        (lambda: MODEL.replace(transition=mk.Logit(allowed=[[0.9, 0.1], [0.2, 0.8]])), "allowed"),
        (lambda: MODEL.log_likelihood(VALUES, per_sequence="no"), "per_sequence"),
        (lambda: mk.fit(VALUES, "3", mk.Gaussian()), "states"),
        *(
            (lambda option=option: mk.fit(VALUES, 2, mk.Gaussian(), **option), next(iter(option)))
            for option in ({"smoothing": "1"}, {"tolerance": True}, {"rng": True}, {"progress": "no"})
        ),
    ],
)
def test_an_argument_of_the_wrong_type_is_refused(call, argument):
    with pytest.raises(mk.MarkovaError) as caught:
        call()
    assert caught.value.argument == argument


def test_a_mapping_is_not_a_list_of_names():
    with pytest.raises(mk.ModelError, match="mapping"):
        mk.Categorical(symbols={"a": 1, "b": 0})


def test_a_series_of_sequences_is_several_sequences():
    frame = pd.DataFrame({"id": np.repeat([1, 2], [25, 35]), "x": VALUES})
    groups = frame.groupby("id")["x"]
    lists = pl.from_pandas(frame).group_by("id", maintain_order=True).agg("x")["x"]
    expected = MODEL.log_likelihood(VALUES, lengths=[25, 35], per_sequence=True)
    for data in (groups.apply(np.array), groups.apply(list), lists, lists.to_arrow()):
        assert_allclose(MODEL.log_likelihood(data, per_sequence=True), expected)


def test_a_pandas_header_of_two_rows(tmp_path):
    key = ("Close", "ABC")
    frame = pd.DataFrame({("Date", ""): range(4), key: [10.5, 11.5, 9, 13], ("Volume", "ABC"): 100})[::-1]
    for name in (key, "Close"):
        fit = mk.fit(frame, 1, {name: mk.Gaussian()}, time="Date")
        assert fit.model.emission[name].mean.tolist() == [11]
        mk.save(fit.model, tmp_path / "model.json")
        assert mk.load(tmp_path / "model.json").decode(frame).to_frame().shape == (4, 2)
    model = MODEL.replace(emission={key: MODEL.emission})
    assert model.log_likelihood(frame, time=("Date", "")) == MODEL.log_likelihood([10.5, 11.5, 9, 13])


def test_two_columns_for_a_scalar_family_are_refused():
    with pytest.raises(mk.ModelError, match="1 feature"):
        mk.fit(pd.DataFrame({"a": [1, 2], "b": [3, 4]}), 1, {("a", "b"): mk.Poisson()})


def test_wide_integers_and_string_views():
    model = MODEL.replace(emission={"n": mk.Poisson([1, 5]), "w": mk.Categorical([[0.8, 0.2], [0.3, 0.7]], ["a", "b"])})
    columns = {"id": ["p", "q", "p", "q"], "t": [2, 1, 1, 2], "n": [1, 7, None, 4], "w": ["a", None, "b", "b"]}
    keys = {"sequence": "id", "time": "t"}
    expected = model.decode(pl.DataFrame(columns), **keys)
    views = pa.table({k: pa.array(v, pa.string_view() if k in ("id", "w") else None) for k, v in columns.items()})
    wide = pl.DataFrame(columns).cast({pl.Int64: pl.Int128})
    huge_ids = wide.with_columns(id=pl.Series([2**100, 2**100 + 1] * 2, dtype=pl.Int128))
    for data in (views, views.to_pandas(types_mapper=pd.ArrowDtype), wide, wide.lazy(), huge_ids):
        path = model.decode(data, **keys)
        assert (path.states, path.log_probability) == (expected.states, pytest.approx(expected.log_probability))
        assert path.to_frame() is not None
    assert len(mk.fit_each(views, 1, {"n": mk.Poisson()}, by="id", time="t")) == 2


@pytest.mark.parametrize("cells", [["2.00", "4.00", ".", "3.00", "7.00"], [2.0, 4, ".", 3.0, "7"]])
def test_text_among_numbers_is_read_as_in_a_file(cells):
    assert mk.fit(pd.DataFrame({"x": cells}), 1, mk.Gaussian()).model.emission.mean.tolist() == [4]
    assert mk.fit(pd.Series(cells), 1, mk.Gaussian()).model.emission.mean.tolist() == [4]


def test_a_covariate_of_numerals_is_numeric():
    frame = pd.DataFrame({"y": VALUES, "x": np.arange(60) / 4})
    emission = {"y": mk.Regression("x")}
    assert mk.fit(frame.astype({"x": str}), 1, emission).log_likelihood == mk.fit(frame, 1, emission).log_likelihood


def test_a_missing_id_is_refused():
    with pytest.raises(mk.DataError, match="missing id 'NA'"):
        MODEL.smooth(pl.DataFrame({"id": ["1", "NA", "2", "NA"], "x": 0.0}), sequence="id")


@pytest.mark.parametrize("mistyped", ["ANN", "Ann.", "\uff21nn"])
def test_a_mistyped_id_is_refused(mistyped):
    with pytest.raises(mk.DataError, match="'Ann' mistyped"):
        MODEL.smooth(pl.DataFrame({"id": [mistyped, "Ann", "Ann", "Bo"], "x": 0.0}), sequence="id")


def test_a_symbol_matches_in_either_form_of_its_accent():
    model = MODEL.replace(emission=mk.Categorical([[0.8, 0.2], [0.3, 0.7]], ["cafe\u0301", "tea"]))
    assert model.log_likelihood(pl.Series(["caf\u00e9", "tea"])) == model.log_likelihood([0, 1])


def test_series_by_sequence_are_matched_by_label():
    frame = pd.DataFrame({"id": np.repeat([1, 2, 3], 20), "x": VALUES})
    arrays, classes = frame.groupby("id")["x"].apply(np.array), pd.Series({3: "a", 1: "b", 2: "b"})
    assert list(mk.fit_each(arrays, 1, mk.Gaussian())) == [1, 2, 3]
    for data, keys in ((frame, {"sequence": "id"}), (arrays, {})):
        model = mk.fit_classifier(data, classes, 1, mk.Gaussian(), **keys).models["a"]
        assert_allclose(model.emission.mean, VALUES[40:].mean())


def test_errors_have_fields():
    frame = pd.DataFrame({"id": ["a", "b", "b"], "t": [1, 2, 1], "n": [1, -3, 2]})
    with pytest.raises(mk.DataError) as caught:
        MODEL.replace(emission={"n": mk.Poisson([1, 5])}).smooth(frame, sequence="id", time="t")
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.argument, error.value, error.sequence, error.row) == ("data", -3, "b", 1)
        assert str(error).endswith(error.remedy)


def test_an_impossible_sequence_has_fields():
    with pytest.raises(mk.ImpossibleSequenceError) as caught:
        MODEL.replace(emission=mk.Poisson([0, 0])).smooth([0, 0, 0, 1], lengths=[2, 2])
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.sequence, error.step, error.row, str(error)) == (1, 1, 3, str(caught.value))
