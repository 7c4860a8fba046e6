"""Files that could be read wrongly without a word."""

from pathlib import Path

import openpyxl
import pytest

import markova as mk


@pytest.fixture(autouse=True)
def _model(markova):
    emission = {"x": mk.Gaussian([0, 5], [1, 1]), "y": mk.Gaussian([9, 0], [1, 2])}
    model = mk.HMM(initial=[0.9, 0.1], transition=[[0.9, 0.1], [0.2, 0.8]], emission=emission)
    mk.save(model, "two.json")
    mk.save(model.replace(emission=emission["x"]), "one.json")


def run(markova, command, text):
    Path("d.csv").write_text(text)
    return markova(command)


@pytest.mark.parametrize("months", ["9.2019 11.2019 01.2020", "2019.9 2019.11 2020.1"])
def test_months_that_look_like_decimals_sort_as_months(markova, months):
    text = "t,x\n" + "".join(f"{month},{x}\n" for month, x in zip(months.split(), (0, 4, 2), strict=True))
    assert run(markova, "score one.json d.csv --time t", text).out == markova("score one.json --seen 0,4,2").out


def test_joined_files_and_columns_named_in_another_order(markova):
    clean = run(markova, "score two.json d.csv", "x,y\n1,8\n4,1\n").table()
    assert run(markova, "score two.json d.csv --column y --column x", "x,y\n1,8\nx,y\n4,1\n").table().equals(clean)


def test_decimal_commas_with_no_header(markova):
    found = run(markova, "score one.json d.csv --decimal comma", "1,5\n2,25\n")
    assert found.out == markova("score one.json --seen 1.5,2.25").out


@pytest.mark.parametrize(
    ("command", "text", "words"),
    [
        ("score one.json d.csv", "1O\n2\n3\n", "a mistyped value"),
        ("fit d.csv --column x --labels s", "x,s\n1,a\n2,NA\n7,b\n", "'NA' could be a state"),
        ("fit d.csv --start one.json --states a,b", "x\n1\n2\n", "--start sets the states"),
    ],
)
def test_an_open_question_is_named(markova, command, text, words):
    assert words in run(markova, command, text).failure


def test_a_formula_with_no_value_is_not_missing(markova):
    book = openpyxl.Workbook()
    for row in (["x", "y"], [1, 8], ["=A2+1", 7], [None, 3]):
        book.active.append(row)
    book.save("d.xlsx")
    assert "'=A2+1' in column 'x'" in markova("score two.json d.xlsx").failure
