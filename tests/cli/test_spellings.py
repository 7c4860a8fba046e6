"""A table in any supported spelling and container gives the clean table's answer or an error, never another answer."""

import csv
import datetime
import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import markova as mk

# In continuous time the answer depends on each date, and not only on their order.
MODEL = mk.HMM(
    initial=[0.8, 0.2],
    transition=mk.ContinuousTime([[0, 0.02], [0.05, 0]], unit="day"),
    emission={"x": mk.Gaussian([0, 900], [500, 2000]), "word": mk.Categorical([[0.7, 0.3], [0.2, 0.8]], ["NA", "é"])},
)
CLEAR_DATES = ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S+00", "%Y/%m/%d", "%Y%m%d", "%d %b %Y", "%B %d, %Y"]
OTHER_DATES = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d%m%Y", "%m/%d/%y", "%d/%m/%y", "%y-%m-%d", "%y/%m/%d", "%d-%b-%y"]
CLEAR_NUMBERS = ["{:.2f}", "{:+.8e}", "{:,.2f}", "${:,.2f}"]
OTHER_NUMBERS = ["{:.3f}", "{:,.3f}", "{:,g}"]
NOTES = ["", "plain", 'a 5" pipe', '"', "one, two; three\tfour", "two\nlines", "#1"]

ROWS = st.lists(
    st.tuples(
        st.sampled_from(["a", "b", "c"]),
        st.dates(datetime.date(1996, 1, 1), datetime.date(2015, 12, 31))
        | st.dates(datetime.date(2011, 1, 1), datetime.date(2011, 2, 12)),
        st.none() | st.integers(-4000, 12000).map(lambda n: n / 4),
        st.sampled_from([None, "NA", "é"]),
        st.sampled_from(NOTES),
    ),
    min_size=1,
    max_size=12,
    unique_by=lambda row: row[:2],
)
SPELLINGS = st.fixed_dictionaries(
    {
        "date": st.sampled_from(CLEAR_DATES + OTHER_DATES),
        "number": st.sampled_from(CLEAR_NUMBERS + OTHER_NUMBERS),
        "has_decimal_comma": st.booleans(),
        "missing": st.sampled_from(["", "NA", ".", "null", "#N/A", "?"]),
        "separator": st.sampled_from(",;\t|"),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "line_end": st.sampled_from(["\n", "\r\n"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
        "title": st.sampled_from(["", "Visits, by date\n\n"]),
        "is_compressed": st.booleans(),
    }
)


def spell_cells(rows, spelling):
    def spell_number(value):
        text = spelling["number"].format(value)
        return text.translate(str.maketrans(",.", ".,")) if spelling["has_decimal_comma"] else text

    return [
        [name, day.strftime(spelling["date"]), spelling["missing"] if x is None else spell_number(x), word or "", note]
        for name, day, x, word, note in rows
    ]


def write_csv(columns, cells, spelling):
    text = io.StringIO()
    options = {
        "delimiter": spelling["separator"],
        "quoting": spelling["quoting"],
        "lineterminator": spelling["line_end"],
    }
    csv.writer(text, **options).writerows([columns, *cells])
    content = (spelling["title"] + text.getvalue()).encode(spelling["encoding"])
    Path("table.csv").write_bytes(gzip.compress(content) if spelling["is_compressed"] else content)


def score_in_python(data):
    try:
        return MODEL.log_likelihood(data, sequence="id", time="day")
    except mk.DataError:
        return None


def score_at_command_line(markova, name):
    done = markova(f"score model.json {name} --sequence id --time day")
    return None if done.failure else done.table()["log_likelihood"].astype(float).sum()


@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(ROWS, SPELLINGS)
def test_every_spelling_gives_the_clean_answer_or_an_error(markova, rows, spelling):
    columns = ["id", "day", "x", "word", "note"]
    clean = pd.DataFrame(sorted(rows, key=lambda row: row[:2]), columns=columns).astype({"x": float})
    clean["day"] = [float(day.toordinal()) for day in clean["day"]]
    expected = MODEL.log_likelihood(clean, sequence="id", time="day")

    cells = spell_cells(rows, spelling)
    table = pl.DataFrame(cells, columns, orient="row")
    table.write_parquet("table.parquet")
    write_csv(columns, cells, spelling)
    mk.save(MODEL, "model.json")
    containers = [pd.DataFrame(cells, columns=columns), table, mk.Chunks(table.lazy(), 3), pa.table(table)]
    answers = [*map(score_in_python, [*containers, Path("table.parquet")])]
    answers.append(score_at_command_line(markova, "table.parquet"))
    assert len({answer is None for answer in answers}) == 1
    answers.append(score_at_command_line(markova, "table.csv"))

    # A column in which every number looks like 1.250 has a decimal point by convention, and so no second reading.
    has_only_grouping = spelling["number"] == "{:,g}" and spelling["has_decimal_comma"]
    if has_only_grouping and not any("," in row[2] for row in cells):
        return
    present = [answer for answer in answers if answer is not None]
    assert present == pytest.approx([expected] * len(present), rel=1e-9, abs=1e-12)
    if spelling["date"] in CLEAR_DATES and spelling["number"] in CLEAR_NUMBERS:
        assert len(present) == len(answers)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    ROWS,
    st.sampled_from([pl.Date, pl.Datetime("ms"), pl.Datetime("us", "UTC")]),
    st.sampled_from([pl.String, pl.Categorical]),
)
def test_every_container_of_typed_columns_gives_one_answer(markova, rows, time_type, text_type):
    schema = {"id": text_type, "day": pl.Date, "x": pl.Float64, "word": text_type, "note": pl.String}
    table = pl.DataFrame(rows, schema, orient="row")
    table.to_pandas().to_excel("table.xlsx", index=False)
    table = table.cast({"day": time_type})
    table.write_parquet("table.parquet")
    mk.save(MODEL, "model.json")
    expected = sum(
        MODEL.log_likelihood(part.sort("day").with_columns(pl.col("day").cast(pl.Date).cast(pl.Int64)), time="day")
        for part in table.partition_by("id")
    )
    containers = [table.to_pandas(), table, table.lazy().reverse(), table.to_arrow(), Path("table.parquet")]
    answers = [
        *map(score_in_python, containers),
        *(score_at_command_line(markova, f"table.{s}") for s in ("parquet", "xlsx")),
    ]
    assert answers == pytest.approx([expected] * len(answers), rel=1e-9, abs=1e-12)
    assert np.isfinite(expected)
