"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import two_regimes

import markova as mk

CLEAN = "id,day,value\n007,2020-01-13,0.5\n007,2020-02-01,1234.25\n007,2020-01-02,-1.75\n7,2020-01-05,3\n"
MODEL = two_regimes().replace(columns="value")
SCORES = MODEL.log_likelihood([np.array([-1.75, 0.5, 1234.25]), np.array([3.0])], per_sequence=True)


@pytest.fixture
def score(markova):
    def run(content, options="", model=MODEL):
        mk.save(model, "m.json")
        Path("d").write_bytes(content.encode() if isinstance(content, str) else content)
        done = markova(f"score m.json d {options}")
        return done.failure or pytest.approx(done.table()["log_likelihood"].astype(float).tolist(), rel=1e-12)

    return run


VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "a byte-order mark": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows": ("Café\n" + CLEAN).replace("\n", "\r\n").encode("cp1252"),
    "a title": "The value, by day\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n7", "\n\n,,\n7") + "\n\n",
    "case and spaces": CLEAN.replace("id,day,value", "ID , Day, VALUE "),
    "thousands": CLEAN.replace("1234.25", '"1,234.25"'),
    "day first": CLEAN.replace("2020-01-13", "13/01/2020")
    .replace("2020-02-01", "1/2/2020")
    .replace("2020-01-0", "2020/01/0"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_as_the_clean_file(score, name):
    assert SCORES.tolist() == score(VARIANTS[name], "--sequence id --time day")


@pytest.mark.parametrize("form", ["excel", "parquet"])
def test_workbooks_and_parquet(score, form):
    Path("c.csv").write_text(CLEAN)
    name = "d.xlsx" if form == "excel" else "d.parquet"
    getattr(pd.read_csv("c.csv", dtype={"id": str}, parse_dates=["day"]), f"to_{form}")(name, index=False)
    assert SCORES.tolist() == score(Path(name).read_bytes(), "--sequence id --time day")


@pytest.mark.parametrize(
    ("content", "options", "message", "remedy", "values"),
    [
        ("value\n1\n\n2\n", "", "Line 3 is empty.*--empty-lines", "--empty-lines missing", [1, None, 2]),
        ("1\n\n2\n", "", "Line 2 is empty", "--empty-lines skip", [1, 2]),
        ("t,value\n01/02/2020,1\n02/01/2020,5\n", "--time t", "ambiguous.*--dates", "--dates day-first", [5, 1]),
        ("t;value\n1;1.234\n2;2\n", "", "--decimal", "--decimal comma", [1234, 2]),
    ],
)
def test_what_reads_two_ways_is_asked(score, content, options, message, remedy, values):
    assert pd.Series([score(content, options)]).str.contains(message).all()
    assert [MODEL.log_likelihood(values)] == score(content, f"{options} {remedy}")


def test_missing_cells(score):
    content = "n,value\n" + "".join(f"1,{cell}\n" for cell in ["1", "", "NA", "NaN", "N/A", "null", "2"])
    assert [MODEL.log_likelihood([1, *[None] * 5, 2])] == score(content)
    symbols = ["NA", "NaN", "N/A", "null", "1", "2"]
    words = MODEL.replace(emission=mk.Categorical(np.random.default_rng(0).dirichlet(np.ones(6), 2), symbols))
    assert [words.log_likelihood(["1", None, *symbols[:4], "2"])] == score(content, model=words)


def test_a_word_among_numbers_names_its_line(score, markova):
    assert "line 5" in score("A title\nn,value\n1,1.5\n2,2.5\n3,oops\n4,0.5\n5,7\n")
    assert "line 5" in markova("fit d --states 2 --column value").failure


def test_fasta(score, markova):
    model = mk.HMM(
        initial=[0.5, 0.5],
        transition=[[0.9, 0.1], [0.1, 0.9]],
        emission=mk.Categorical(np.eye(2).repeat(2, 1) / 2, "ATCG"),
    )
    expected = model.log_likelihood([["A", "T", None, "A", "G", "C"], ["C", None, "C"]], per_sequence=True)
    assert expected.tolist() == score(">one first\r\nAtN\r\nagc\r\n\r\n>two\r\nCRC\r\n", model=model)
    assert markova("decode m.json d --segments").out == "one\t0\t4\t0\none\t4\t6\t1\ntwo\t0\t3\t1\n"
    assert [model.log_likelihood("ATG")] == score("A\nT\nG\n", model=model) == score("ATG", model=model).expected
