"""Which files of a directory are its rows."""

import numpy as np
import polars as pl
import pytest
from support import two_regimes

import markova as mk

MODEL = two_regimes()
VALUES = MODEL.sample(90, rng=0).observations


def write_parts(*paths):
    for path, values in zip(paths, np.array_split(VALUES, len(paths)), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"x": values}).write_parquet(path)


@pytest.mark.parametrize("convert", [str, lambda path: path])
def test_parts_are_found_by_name_or_content(tmp_path, convert):
    write_parts(tmp_path / "1.parquet.gzip", tmp_path / "2.data", tmp_path / "10")
    (tmp_path / "README").write_text("Three parts.")
    (tmp_path / "_SUCCESS").touch()
    assert MODEL.log_likelihood(convert(tmp_path)) == pytest.approx(MODEL.log_likelihood(VALUES))


def test_links_are_followed_once(tmp_path):
    rows = tmp_path / "rows"
    write_parts(rows / "a" / "0.parquet", tmp_path / "elsewhere" / "0.parquet")
    for name, target in (("b", tmp_path / "elsewhere"), ("latest", rows / "a"), ("loop", rows)):
        (rows / name).symlink_to(target)
    assert MODEL.log_likelihood(rows) == pytest.approx(MODEL.log_likelihood(VALUES))


def test_a_broken_link_or_part_is_not_skipped(tmp_path):
    write_parts(tmp_path / "0.parquet")
    (tmp_path / "1.parquet").write_text("cut off")
    with pytest.raises(mk.DataError, match="whole Parquet"):
        MODEL.log_likelihood(tmp_path)
    (tmp_path / "1.parquet").unlink()
    (tmp_path / "more").symlink_to(tmp_path / "unmounted")
    with pytest.raises(FileNotFoundError):
        MODEL.log_likelihood(tmp_path)


@pytest.mark.parametrize(("log", "name"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")])
def test_a_table_with_a_log_is_refused(tmp_path, log, name):
    write_parts(tmp_path / "old.parquet", tmp_path / "new.parquet")
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).write_text("{}")
    with pytest.raises(mk.DataError, match=name):
        MODEL.log_likelihood(tmp_path)
