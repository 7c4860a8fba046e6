"""Whole commands, each in a new process, with the kernels already compiled."""

import compileall
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from peers import make_case
from timing import seconds

import markova as mk


def run(_):
    compileall.compile_dir(Path(mk.__file__).parent, quiet=1)  # as an install does
    case = make_case(3, "gaussian", 10_000, 1000, np.random.default_rng(0))
    x = case.data.ravel().round(4)
    rows = pl.DataFrame({"id": np.arange(len(x)) // 1000, "t": np.arange(len(x)), "y": x})
    with tempfile.TemporaryDirectory() as folder:
        mk.save(case.model.replace(columns="y"), Path(folder, "model.json"))
        rows.head(100).write_csv(Path(folder, "small.csv"))
        rows.write_csv(Path(folder, "large.csv"))
        commands = {
            "--help": "--help",
            "decode, 100 rows": "decode model.json small.csv",
            "decode, 10 million rows to a file": "decode model.json large.csv --output out.csv",
            "the same, with --sequence and --time": "decode model.json large.csv -o out.csv --sequence id --time t",
        }
        for name, words in commands.items():

            def call(words=words):
                command = [sys.executable, "-m", "markova", *words.split()]
                subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)

            call()
            print(f"{name:40}{seconds(call, 3):6.2f} s", flush=True)
