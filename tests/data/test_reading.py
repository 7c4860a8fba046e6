import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import two_regimes

import markova as mk

CHAIN = {"initial": [0.5, 0.5], "transition": [[0.9, 0.1], [0.2, 0.8]]}


def symbolic(symbols):
    return mk.HMM(emission=mk.Categorical([[0.4, 0.3, 0.2, 0.1], [0.1, 0.1, 0.3, 0.5]], symbols), **CHAIN)


DNA, COUNTS = symbolic("ACGT"), mk.HMM(emission=mk.Poisson([1, 5]), **CHAIN)
PAIRS = mk.HMM(emission=mk.Gaussian(mean=[[0, 0], [2, 2]], sd=[1, 2]), **CHAIN)


@pytest.mark.parametrize("repeats", [1, 300])
def test_every_spelling_of_one_sequence(repeats):
    text, codes = "GATTC" * repeats, np.tile([2, 0, 3, 3, 1], repeats)
    spellings = [
        list(text),
        tuple(text),
        np.array(list(text)),
        text.encode(),
        iter(text),
        codes.tolist(),
        codes[:, None],
    ]
    spellings += [codes.astype(kind) for kind in ("u1", "i1", "i2", ">i4", "u8", "f4", object)] + [codes.repeat(2)[::2]]
    assert {DNA.log_likelihood(data) for data in spellings} == {DNA.log_likelihood(text)}


def test_every_spelling_of_several():
    expected = [DNA.log_likelihood("ACGT"), DNA.log_likelihood("GGTA")]
    codes = np.array([[0, 1, 2, 3], [2, 2, 3, 0]])
    for data in (
        ["ACGT", "GGTA"],
        [list("ACGT"), "GGTA"],
        codes.tolist(),
        list(codes),
        codes[..., None],
        [codes[0], list("GGTA")],
    ):
        assert_allclose(DNA.log_likelihood(data, per_sequence=True), expected)
        assert [table.shape for table in DNA.smooth(data)] == [(4, 2)] * 2
    assert_allclose(DNA.log_likelihood("ACGTGGTA", lengths=[4, 0, 4], per_sequence=True), [expected[0], 0, expected[1]])
    assert [len(pairs) for pairs in DNA.pairwise(["", "A", "ACG"])] == [0, 0, 2]


def test_the_model_settles_shapes_that_read_two_ways():
    square = [[1.0, 2.0], [3.0, 4.0]]
    assert PAIRS.smooth(square).shape == (2, 2)
    assert len(two_regimes().log_likelihood(square, per_sequence=True)) == 2
    assert len(symbolic(["ACGT", "GGTA", "x", "y"]).decode(["ACGT", "GGTA"]).states) == 2
    with pytest.raises(mk.DataError, match="read two ways"):
        mk.fit(square, 1, mk.Gaussian())
    assert mk.fit(["to", "be", "to"], 1, mk.Categorical()).model.emission.symbols == ("be", "to")


def test_names_come_before_positions():
    expected = DNA.log_likelihood("ACT")
    assert symbolic([1, 2, 3, 4]).log_likelihood([1, 2, 4]) == symbolic([1, 2, 3, 4]).log_likelihood("124") == expected
    assert symbolic("3210").log_likelihood(np.array([3, 2, 0])) == expected
    with pytest.raises(mk.DataError, match="Unknown symbol 0"):
        symbolic([1, 2, 3, 4]).log_likelihood([0])


def test_missing_values_drop_out():
    summed = np.log(sum(np.exp(DNA.log_likelihood(["A", letter, "T"])) for letter in "ACGT"))
    for data in (["A", None, "T"], ["A", np.nan, "T"], [0, np.nan, 3], np.ma.array([0, 9, 3], mask=[0, 1, 0])):
        assert DNA.log_likelihood(data) == pytest.approx(summed)
    assert COUNTS.log_likelihood([None, None]) == pytest.approx(0, abs=1e-15)


@pytest.mark.parametrize(
    ("model", "data", "more", "message"),
    [
        (DNA, ["ACGT", "GNTA"], {}, "Unknown symbol 'N' at step 1 of sequence 1"),
        (DNA, [0, 4], {}, "Index 4 at step 1 .* out of range"),
        (DNA, np.array([0, -1], "i1"), {}, "Index -1"),
        (DNA, [0, 0.5], {}, "Unknown symbol 0.5"),
        (DNA, np.zeros((3, 5), int), {}, "pass several sequences as a list"),
        (DNA, "ACGT", {"lengths": [1, 2]}, "add up to 3, but the data has 4"),
        (DNA, "ACGT", {"lengths": [2**62] * 4 + [4]}, "add up to"),
        (DNA, "ACGT", {"lengths": [5, -1]}, r"lengths\[1\] is -1"),
        (DNA, "ACGT", {"sequence": "id"}, "use lengths="),
        (DNA, 3, {}, "single observation in a list"),
        (COUNTS, [1, -1], {}, "-1 at step 1 .* whole numbers"),
        (COUNTS, [1, 2.5], {}, "2.5 at step 1"),
        (COUNTS, [1, "many"], {}, "'many' at step 1 .* not a number"),
        (COUNTS, [1, [2, 3]], {}, "mixes single values with lists"),
        (PAIRS, [[1, 2], [3, np.inf]], {}, "inf at step 1 .* feature 1"),
        (PAIRS, np.zeros(4), {}, "takes 2"),
        (DNA.replace(emission=mk.Precomputed()), np.zeros((4, 3)), {}, "takes 2"),
        (DNA.replace(emission=mk.Precomputed()), [[0, np.inf]], {}, r"not \+inf"),
    ],
)
def test_bad_data(model, data, more, message):
    with pytest.raises(mk.DataError, match=message):
        model.log_likelihood(data, **more)


def test_the_callers_arrays_are_left_alone(rng):
    for model, x in (
        (DNA, rng.integers(4, size=900)),
        (PAIRS, rng.normal(size=(900, 2))),
        (DNA.replace(emission=mk.Precomputed()), -rng.random((900, 2))),
    ):
        before = x.copy()
        model.smooth(x), model.decode(x, method="posterior"), mk.fit(x, start=model, max_iterations=2)
        assert_array_equal(x, before)
        assert x.flags.writeable


def test_segments_never_cross_sequences():
    model, x = two_regimes().replace(states=["low", "high"]), [0.0, 0.0, 9.0, 9.0, 9.0]
    expected = [(0, 0, 2, "low"), (0, 2, 3, "high"), (2, 0, 2, "high")]
    assert model.decode(x, lengths=[3, 0, 2]).segments() == expected
    assert [s for path in model.decode([x[:3], [], x[3:]]) for s in path.segments()] == expected
    assert model.decode(x, lengths=[3, 2]).to_frame().to_numpy().tolist()[3] == [1, 0, "high"]
    with pytest.raises(mk.DataError, match="a state for each step"):
        model.log_probability(x, ["low"])
