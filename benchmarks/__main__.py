"""Time Markova beside hmmlearn and dynamax. See docs/benchmarks.md."""

import argparse
from pathlib import Path

import command_line
import drawn
import fits
import grid
import kinds
import scale
import sizes
import switching
import targets
from timing import describe_machine

PARTS = {"grid": grid.run, "optima": fits.optima, "fits": fits.large, "sizes": sizes.run, "genome": sizes.genome}
PARTS |= {"cli": command_line.run, "switching": switching.beside_statsmodels, "covariates": switching.covariates}
PARTS |= {"drawn": drawn.run, "targets": targets.run}
PARTS |= {"parquet": scale.parquet, "dask": scale.cluster, "each": scale.each, "kinds": kinds.run}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS))
parser.add_argument("--states", type=int, nargs="+", default=grid.STATES, help="of the grid")
parser.add_argument("--chart", type=Path, help="a picture of the grid to write")
parser.add_argument("--seeds", type=int, default=20, help="for each fit in 'optima'")
parser.add_argument("--seed", type=int, default=0, help="of the sizes in 'drawn'")
parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data", help="published data")
options = parser.parse_args()
print(describe_machine())
for part in options.only:
    print(f"\n== {part} ==")
    if part in ("optima", "genome", "switching") and not options.data.is_dir():
        print(f"Skipped: the published data is not in {options.data}.")
    else:
        PARTS[part](options)
