import json
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

matplotlib.use("agg")

SHARED = Path(__file__).parents[2] / "shared" / "data"


class Shared:
    """Published data sets and their answers. They belong to others, so they lie beside the checkout and not in it."""

    def __init__(self):
        self.cases = {case["id"]: case for case in json.loads((SHARED / "cases.json").read_text())}

    def table(self, name):
        return pd.read_csv(SHARED / f"{name}.csv", keep_default_na=False, na_values=[""])

    def column(self, name, column):
        return self.table(name)[column].to_numpy()

    def genome(self, name):
        return "".join((SHARED / f"{name}.fasta").read_text().splitlines()[1:])


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the published data sets are not in ../shared/data")
    return Shared()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def rng():
    return np.random.default_rng(2718)
