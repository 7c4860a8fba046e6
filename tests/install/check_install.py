"""Use an installed Markova as a new user would. Run it outside the checkout, with only the wheel's own dependencies.

The test suite cannot show a missing dependency, since its group installs PyArrow and much else.
Usage: python check_install.py README.md
"""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

import markova as mk

readme = Path(sys.argv[1]).read_text(encoding="utf-8")
assert Path(mk.__file__).is_relative_to(sys.prefix), f"markova was imported from {mk.__file__}"
assert not any(map(importlib.util.find_spec, ["pyarrow", "pytest", "sklearn", "dask"])), "this is not a plain install"

exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], {})
assert Path("regimes.png").stat().st_size

truth = mk.HMM(initial="stationary", transition=[[0.9, 0.1], [0.1, 0.9]], emission={"count": mk.Poisson([5, 30])})
counts = truth.sample(300, rng=0).observations["count"].to_numpy()
table = pl.DataFrame({"id": np.repeat(["a", "b"], 150), "year": np.tile(np.arange(1850, 2000), 2), "count": counts})
table.reverse().write_parquet("counts.parquet")
decoded = truth.decode("counts.parquet", sequence="id", time="year").to_frame().collect()
assert decoded["state"].reverse().to_list() == truth.decode(counts, lengths=[150, 150]).states
assert truth.smooth("counts.parquet", sequence="id", time="year").collect().shape == (300, 2)
with_text = table.cast(pl.String).to_dict(as_series=False)
assert truth.decode(mk.Chunks(pl.LazyFrame(with_text)), sequence="id").to_frame().collect().shape == (300, 2)

table.head(150).select("year", "count").write_csv("quakes.csv")
commands = re.search(r"```sh\n(markova fit .*?)```", readme, re.DOTALL)[1]
commands += "markova decode model.json counts.parquet --sequence id --time year --output states.parquet"
path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
subprocess.run(["bash", "-e", "-c", commands], env=os.environ | {"PATH": path}, check=True)
assert pl.read_csv("states.csv").columns == ["year", "count", "state"]
assert pl.read_parquet("states.parquet").shape == (300, 4)
assert "3 hidden states" in Path("report.html").read_text(encoding="utf-8")
print(f"The plain install works on Python {sys.version.split()[0]}.")
