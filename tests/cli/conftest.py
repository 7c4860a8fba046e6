import io
import sys
from typing import NamedTuple

import pandas as pd
import pytest

from markova.cli import main


class Done(NamedTuple):
    out: str
    err: str
    failure: str | None

    def table(self):
        assert self.failure is None
        return pd.read_csv(io.StringIO(self.out), dtype=str, keep_default_na=False)


@pytest.fixture
def markova(tmp_path, monkeypatch, capfd):
    """Run a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(words, *more):
        monkeypatch.setattr(sys, "argv", ["markova", *words.split(), *map(str, more)])
        failure = None
        try:
            main()
        except SystemExit as stop:
            failure = stop.code
        return Done(*capfd.readouterr(), failure)

    return run
