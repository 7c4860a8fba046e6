"""Time and memory as the rows grow, through arrays and dataframes; and a real genome."""

import re
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from peers import hmmlearn_model, make_case, read_genome
from timing import seconds

import markova as mk


def _peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def run(_):
    print(
        "Three Gaussian states, in sequences of 1,000 rows. Seconds, and peak MB of Python and NumPy beyond the input."
    )
    print(f"{'rows':>10}  {'input':8}" + "".join(f"{name:>18}" for name in ("likelihood", "smooth", "default fit")))
    for rows in (1_000_000, 10_000_000):
        case = make_case(3, "gaussian", rows // 1000, 1000, np.random.default_rng(0))
        x = case.data.ravel()
        columns, keys = {"id": np.arange(rows) // 1000, "t": np.arange(rows), "y": x}, {"sequence": "id", "time": "t"}
        inputs = {
            "array": (x, {"lengths": [1000] * (rows // 1000)}),
            "pandas": (pd.DataFrame(columns), keys),
            "polars": (pl.DataFrame(columns), keys),
        }
        for name, (data, where) in inputs.items():
            calls = (
                case.model.log_likelihood,
                case.model.smooth,
                partial(mk.fit, states=3, emission=mk.Gaussian(), rng=0),
            )
            found = [
                (_peak_megabytes(call), seconds(call)) for call in (partial(call, data, **where) for call in calls)
            ]
            print(f"{rows:10,}  {name:8}" + "".join(f"{time:9.3f}{peak:6.0f} MB" for peak, time in found), flush=True)


def genome(options):
    letters = re.sub("[^ACGT]", "T", read_genome(options.data / "m_jannaschii.fasta"))
    emission = mk.Categorical([[0.25] * 4, [0.2, 0.3, 0.3, 0.2]], symbols="ACGT")
    model = mk.HMM(initial=[0.9999, 0.0001], transition=[[0.9999, 0.0001], [0.01, 0.99]], emission=emission)
    codes, peer, path = np.unique(list(letters), return_inverse=True)[1], hmmlearn_model(model), model.decode(letters)
    np.testing.assert_allclose(path.log_probability, peer.decode(codes[:, None])[0], rtol=1e-9)
    print(f"M. jannaschii, {len(letters):,} letters: log-probability {path.log_probability:.4f}")
    print("GC-rich runs:", [(s.start, s.stop) for s in path.segments() if s.state == 1])
    calls = {
        "markova, from the string": partial(model.decode, letters),
        "markova, from integers": partial(model.decode, codes),
    }
    for name, call in (calls | {"hmmlearn, from integers": partial(peer.decode, codes[:, None])}).items():
        print(f"{name:26}{1e3 * seconds(call):7.1f} ms")
