"""Chain the effects of consecutive pieces; see `inference/guessing`."""

from functools import cache
from typing import Any

import numba

from markova.kernels.compiling import Kernel
from markova.kernels.memory import View, octets
from markova.kernels.rings import Weight, reciprocal, tidy, zero
from markova.kernels.tracing import TracedType


def _carry[W: Weight](
    effects: View[W], before: View[W], after: View[W], opens_at: int, count: int, states: int
) -> None:
    """`effects` is [piece, from, to], and the other two are [piece, state].

    `before` is given for the pieces that open a sequence. It ends as the smoothed weights at each piece's first row,
    and `after` as the prediction for the row after its last.
    """
    opens, nothing = octets(opens_at), zero(effects[0])
    for piece in range(count):
        row, total = piece * states, nothing
        for j in range(states):
            weight = nothing
            for i in range(states):
                prior = tidy(before[row + i]) if opens[piece] else after[row - states + i]
                effects[(row + i) * states + j] = way = prior * tidy(effects[(row + i) * states + j])
                weight += way
            for i in range(states):  # the share of the ways into j that come from i
                effects[(row + i) * states + j] = effects[(row + i) * states + j] * reciprocal(weight)
            after[row + j], total = weight, total + weight
        for j in range(states):
            after[row + j] = tidy(after[row + j] * reciprocal(total))
    for piece in range(count - 1, -1, -1):
        row, closes = piece * states, piece == count - 1 or opens[piece + 1] != 0
        for i in range(states):
            weight = nothing
            for j in range(states):
                weight += effects[(row + i) * states + j] * (after[row + j] if closes else before[row + states + j])
            before[row + i] = tidy(weight)


@cache
def carrying(kind: Any) -> Kernel:
    return Kernel(_carry, *[TracedType(View, (kind, 1, 1))] * 3, *[numba.int64] * 3)
