"""Several models side by side: each sequence, and so each lane, has the parameters and totals of its own model.

A stage's `stride` is the floats from one model's parameters to the next's, or 0 if there is only one model.
"""

from markova.kernels.compiling import LANES, helper
from markova.kernels.memory import View, all_lanes_at, floats
from markova.kernels.records import OWNER, SCRATCH, Desk, Stage
from markova.kernels.simd import Real, filled, lane_sum


@helper
def own_parameter(stage: Stage, desk: Desk, index: int) -> Real:
    vectors, lanes, parameters = all_lanes_at(desk.lanes), floats(desk.lanes), floats(stage.parameters)
    if not stage.stride:
        return filled(vectors[0], parameters[index])
    for lane in range(LANES):
        lanes[SCRATCH * LANES + lane] = parameters[int(lanes[OWNER * LANES + lane]) * stage.stride + index]
    return vectors[SCRATCH]


@helper
def add_to_own(stage: Stage, desk: Desk, index: int, each: int, sums: Real) -> None:
    """Add to total `index`, of the `each` that a model has."""
    lanes, totals = floats(desk.lanes), floats(desk.totals + stage.totals)
    if not stage.stride:
        totals[index] += lane_sum(sums)
        return
    all_lanes_at(desk.lanes)[SCRATCH] = sums
    for lane in range(LANES):
        totals[int(lanes[OWNER * LANES + lane]) * each + index] += lanes[SCRATCH * LANES + lane]


def fill_own(stage: Stage, desk: Desk, tile: View[Real]) -> None:
    """Give every column its model's row of the table `stage.parameters`. The option says that the tile keeps it."""
    if stage.option and desk.step:
        return
    for k in range(stage.height):
        value = own_parameter(stage, desk, k)
        for column in range(desk.columns // LANES):
            tile[k, column] = value


def tally_own(stage: Stage, desk: Desk, tile: View[Real]) -> None:
    """Add every column to its model's row of totals. Those that are not to count must be 0."""
    for k in range(stage.height):
        total = tile[k, 0]
        for column in range(1, desk.columns // LANES):
            total += tile[k, column]
        add_to_own(stage, desk, k, stage.height, total)
