import base64
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES
from support import two_regimes

import markova as mk


@pytest.fixture
def page(tmp_path):
    def write(model, data, **options):
        mk.write_report(model, data, tmp_path / "r.html", **options)
        return (tmp_path / "r.html").read_text()

    return write


def test_names_stay_text_and_nothing_is_fetched(page):
    bad = ["<script>alert(1)</script>", '"><x y="{{7*7}}', "$a$ & 状態\x01"]
    emission = {bad[0]: mk.Gaussian([0, 3], 1), bad[1]: mk.Categorical([[0.8, 0.1, 0.1], [0.1, 0.1, 0.8]], bad)}
    model = two_regimes().replace(states=bad[1:], emission=emission)
    data = model.sample(60, rng=0).observations.assign(id=np.repeat(bad, 20))
    text = page(model, data, sequence="id", title=bad[0])
    for html in (text, model._repr_html_()):
        assert not re.search("<script|<x ", html)
        assert "&lt;script&gt;" in html
    assert not re.search(r'https?:|href=|src="(?!data:)', text)
    pictures = [ElementTree.fromstring(base64.b64decode(code)) for code in re.findall(r'base64,([^"]+)', text)]
    assert len(pictures) == 8
    assert r"$a$ & 状態\x01" in set(pictures[0].itertext())


def test_the_checks_pass_the_true_model_and_catch_a_wrong_one(page):
    model = two_regimes()
    x = model.sample(3000, rng=0).observations
    assert page(model, x).count("as expected") == 4
    assert "persistence is missed" in page(model.replace(transition=[[2 / 3, 1 / 3]] * 2), x)
    model = model.replace(emission=FAMILIES["categorical"][0])
    x = model.sample(3000, rng=0).observations
    assert page(model, x).count("as expected") == 5
    assert "too common" in page(model.replace(transition=[[2 / 3, 1 / 3]] * 2), x)


def test_segments_are_given_by_their_times(page):
    data = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=6), "y": [0, 0, 0, 9, 9, 9]})[::-1]
    assert "<td>2020-01-04</td><td>2020-01-06</td><td>3</td>" in page(two_regimes(), data, time="day")


@pytest.mark.parametrize("name", ["full", "multinomial", "von mises", "mixture", "mixture of symbols"])
@pytest.mark.parametrize("steps", [1, 40])
def test_other_families_and_short_data(page, name, steps):
    model = two_regimes().replace(emission=FAMILIES[name][0])
    x = model.sample(steps, rng=0).observations
    assert f"{model.log_likelihood(x):,.3f}" in page(model, x)


def test_the_prose_gives_the_tables_figures(tmp_path):
    model = two_regimes().replace(emission=mk.StudentT([-0.029, 4.25], [1.5, 0.75], 2.5))
    mk.write_report(model, model.sample(300, rng=0).observations, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "averages -0.029, with a scale of 1.5" in page
    assert "<td>-0.029</td>" in page
