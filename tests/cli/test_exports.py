"""Files as other programs write them."""

import bz2
import gzip
import lzma
from compression import zstd
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import two_regimes

import markova as mk

FILES = Path(__file__).parent / "files"
MODEL = two_regimes().replace(initial=[0.9, 0.1], columns="x")


@pytest.fixture
def fit_mean(markova):
    def run(file, column, *options):
        if isinstance(file, str):
            Path("data").write_text(file)
            file = "data"
        done = markova("fit --states 1 --output m.json --column", f"{column}:gaussian", file, *options)
        return done.failure or mk.load("m.json").emission[column].mean.item()

    return run


@pytest.mark.parametrize(
    ("name", "column", "mean"),
    [
        ("headerless.tsv", "2", 105),
        ("dot_is_missing.csv", "RATE", 4),
        ("two_header_rows.csv", "Close", 11),
        ("two_header_rows.csv", "Close ABC", 11),
        ("space_aligned.dat", "green", 105),
    ],
)
def test_sample_file(fit_mean, name, column, mean):
    assert fit_mean(FILES / name, column) == pytest.approx(mean)


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("Price,Close,High\nTicker,A,A\nDate,,\n2024-01-02,2,9\n2024-01-03,6,9\n", "Close"),
        ("Price,Close,Close\nTicker,A,B\nDate,,\n2024-01-02,9,2\n2024-01-03,9,6\n", "Close_B"),
        ("t,x\ns,m/s\n1,2\n2,6\n", "x"),
        ('1\t"\t2\n2\t#\t4\n3\t"\t6\n', "3"),
        ("x\n(mm)\n2\n6\n", "x"),
        ("# t x\n1 2\n2 6\n", "x"),
        ("A title\n\n  t     x\n---  ----\n  1     2\n  2     6\n", "x"),
        ('"name" "x"\n"1" "a b" 2\n"2" "c" 6\n', "x"),
        ("| t | x |\n|---|---|\n| 1 | 2 |\n| 2 | 6 |\n", "x"),
        ("0,1\n0.5,2.0\n0.5,6.0\n", "1"),
        (",0,1\n0,9,2\n1,9,6\n", "1"),
        ("city,2019,2020\na,9,2\nb,9,6\n", "2020"),
        ("chr1\t0\t2\nchr1\t3\t6\n", "3"),
        ("A title\n9;2,0\n2;6,0\n", "2"),
        ("  9.5   2\n  2   6\n", "2"),
        ("2,9.5\n6,1\n", "1"),
        ("1\n7\n4\n", "1"),
        ("note,x\n,2\n# a comment\n#N/A,\n,6\n", "x"),
    ],
)
def test_header_layout(fit_mean, text, column):
    assert fit_mean(text, column) == pytest.approx(4)


def test_a_first_row_that_could_be_a_header_is_asked_about(fit_mean):
    text = "1,2\n5,4\n6,6\n"
    assert "--header yes or --header no" in fit_mean(text, "2")
    assert (fit_mean(text, "2", "--header", "yes"), fit_mean(text, "2", "--header", "no")) == pytest.approx((5, 4))


def test_a_row_of_data_is_never_the_header(fit_mean):
    assert "add a header" in fit_mean("5,1\n7,30\n6,2\n8,3\n", "30")


@pytest.mark.parametrize("text", ["t,x\n,-\n1,2\n2,6\n", "```csv\nt,x\n1,2\n2,6\n```\n"])
def test_a_line_that_is_not_data_adds_no_step(markova, text):
    mk.save(MODEL, "m.json")
    Path("data").write_text(text)
    assert markova("decode m.json data").table()["x"].tolist() == ["2", "6"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("t,x\n1,2\n2,6\n(2 rows),\n", "a total or a note"), ("name\t\tx\nlong name\t1\nab\t\t2\n", "runs of tabs")],
)
def test_a_line_that_would_pass_for_a_missing_step_is_refused(fit_mean, text, message):
    assert message in fit_mean(text, "x")


def test_a_short_aligned_row_is_refused(fit_mean):
    assert "Line 3 has 2 cells" in fit_mean("t  x  y\n1  2  3\n2     4\n3  5  6\n", "x")


@pytest.mark.parametrize("mark", [".", ".a", "..", ":", "?", "-", "--", "\\N", "None", "NULL", "<NA>", "n.a.", "#N/A"])
def test_missing_marks(fit_mean, mark):
    assert fit_mean(f"x,t\n2,1\n{mark},2\n6,3\n", "x") == pytest.approx(4)


@pytest.mark.parametrize(
    ("cells", "mean"),
    [
        (["1.0D+01", "2.0d+01"], 15),
        (["$1,000.50", "($0.50)"], 500),
        (["1.000,50 €", "-0,50 €"], 500),
        (["5%", "15 %"], 0.1),
        (["1,00,000.5", "0.5-"], 50000),
        (["1\u2019000.5", "\u22120.5"], 500),
    ],
)
def test_number_spellings(fit_mean, cells, mean):
    assert fit_mean("t\tx\n" + "".join(f"1\t{cell}\n" for cell in cells), "x") == pytest.approx(mean)


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["5%", "0.1"], "same unit"), (["$5", "€6"], "same unit"), (["$5.00", "-", "$1.00"], "zero or missing")],
)
def test_numbers_with_two_readings_are_refused(fit_mean, cells, message):
    assert message in fit_mean("t\tx\n" + "".join(f"1\t{cell}\n" for cell in cells), "x")


def test_a_point_beside_decimal_commas_is_asked_about(fit_mean):
    assert "--decimal point or --decimal comma" in fit_mean("x\ty\n1.234\t0,5\n2.345\t1,5\n", "x")


def test_workbook_numbers_beside_decimal_commas(fit_mean):
    book = openpyxl.Workbook()
    for row in (["x"], [1.125], ["2,5"], [2.375]):
        book.active.append(row)
    book.save("data.xlsx")
    assert fit_mean(Path("data.xlsx"), "x") == pytest.approx(2)


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize(
    "notes",
    [
        [['"', "a"], ["b", "c"], ['"', "d"], ["e", "f"]],
        [["a", '"b'], ["c", "d"], ["e", 'f"'], ["g", "h"]],
        [['5" pipe', "a"], ['6" pipe', "b"], ['"', '"'], ['"so" she said', "c"]],
        [['"two\nlines"', "a"], ["b", '"three\n\nlines"'], ['"a ""b"""', "c"], ['"', "d"]],
    ],
)
def test_quotation_marks_lose_no_row(markova, separator, notes):
    rows = [["note", "other", "x"], *([*pair, str(x)] for x, pair in enumerate(notes))]
    for order in (slice(None), slice(None, None, -1)):
        Path("data").write_text("".join(separator.join(row[order]) + "\n" for row in rows))
        mk.save(MODEL, "m.json")
        assert markova("decode m.json data").table()["x"].tolist() == ["0", "1", "2", "3"]


def test_empty_lines_between_sentences(markova):
    command = "fit --column word --labels tag --output m.json", FILES / "sentences.tsv"
    assert "--empty-lines split" in markova(*command).failure
    assert "in 12 sequences" in markova(*command, "--empty-lines", "split").out
    assert "in 1 sequence\n" in markova(*command, "--empty-lines", "skip").out
    decoded = markova("decode --empty-lines split m.json", FILES / "sentences.tsv").table()
    assert decoded["sequence"].nunique() == 12


@pytest.mark.parametrize("text", ["t,x\n1,0\n2,1\n\n1,4\n2,3\n", "x\n0\n1\n\n\n4\n3\n", "0\n1\n\n4\n3\n"])
def test_empty_lines_between_blocks_of_numbers(markova, text):
    mk.save(MODEL, "m.json")
    Path("data").write_text(text)
    assert "--empty-lines split" in markova("score m.json data").failure
    scores = markova("score m.json data --empty-lines split").table()["log_likelihood"].astype(float)
    assert scores.tolist() == pytest.approx(MODEL.log_likelihood([0, 1, 4, 3], lengths=[2, 2], per_sequence=True))


def test_newest_first(markova):
    file = FILES / "newest_first.csv"
    assert '--time Date, or keep their order with --time ""' in markova("fit --states 2 --column Price", file).failure
    series = pd.read_csv(file, index_col=0, parse_dates=True)["Price"]
    assert mk.fit(series, 2, mk.Gaussian(), rng=0).model.forecast(1, after=series).mean[0] == pytest.approx(20, abs=0.5)


def test_a_remembered_time_column_must_be_there(markova):
    Path("old.csv").write_text("id,day,x\na,1,0\na,2,1\nb,1,5\n")
    markova("fit old.csv --states 1 --column x:gaussian --sequence id --time day --output m.json")
    Path("new.csv").write_text("date,x\n2,0\n1,1\n")
    assert "column 'day'" in markova("score m.json new.csv").failure
    assert len(markova("score m.json new.csv --time date").table()) == 1


@pytest.mark.parametrize("encoding", ["cp1250", "cp1251", "cp1252", "cp932"])
def test_legacy_encodings(markova, encoding):
    words = {
        "cp1250": "déšť slunečno zataženo",
        "cp1251": "Москва Казань",
        "cp1252": "São_Paulo Málaga",
        "cp932": "東京都 大阪府",
    }
    Path("data").write_bytes("\n".join(["t,city", *(f"1,{w}" for w in words[encoding].split() * 3)]).encode(encoding))
    markova("fit data --states 1 --column city --output m.json")
    assert set(mk.load("m.json").emission["city"].symbols) == set(words[encoding].split())


@pytest.mark.parametrize("codec", [gzip, bz2, lzma, zstd])
@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:12] + bytes(60) + b[72:]])
def test_a_damaged_archive_gets_one_message(markova, codec, damage):
    mk.save(MODEL, "m.json")
    content = codec.compress("\n".join(["x", *map(str, np.arange(5000) % 97 / 8)]).encode())
    Path("data").write_bytes(content)
    assert markova("score m.json data").table()["steps"][0] == "5000"
    Path("data").write_bytes(damage(content))
    assert "cut off or damaged" in markova("score m.json data").failure


@pytest.mark.parametrize(
    ("starts", "ends", "expected"),
    [
        ([0, 200, 400, 600], None, [(0, 600), (600, 800)]),
        ([1000, 1200, 1600, 1800], None, [(1000, 1800), (1800, 2000)]),
        ([0, 200, 400, 600], [200, 400, 600, 650], [(0, 600), (600, 650)]),
        ([10, 13, 50, 71], None, [(10, 51), (71, 72)]),
    ],
)
def test_bed_has_coordinates(markova, starts, ends, expected):
    mk.save(MODEL.replace(states=["+island", "-sea"]), "m.json")
    table = pd.DataFrame({"chr": "chr1", "start": starts, "x": [0, 0, 0, 9]} | ({"end": ends} if ends else {}))
    table[::-1].to_csv("bins.csv", index=False)
    markova("decode m.json bins.csv --sequence chr --time start --segments --output x.bed")
    lines = [
        f"chr1\t{start}\t{stop}\t{state}" for (start, stop), state in zip(expected, ["+island", "-sea"], strict=True)
    ]
    assert Path("x.bed").read_text().splitlines() == lines
    assert "--time start" in markova("decode m.json bins.csv --sequence chr --segments --output x.bed").failure
