"""Make neighbouring pieces of a sequence agree at their seams."""

from collections.abc import Callable

import numpy as np

from markova.arrays import Floats, Integers
from markova.kernels import pieces as kernels
from markova.kernels.records import AFTER, BEFORE, LEAD, LEFT, RIGHT, SEQUENCE, SMOOTHED, TRAIL, address

#: Two sides of a seam agree if every component is this close, in relative terms.
TOLERANCE = 2.5e-13


def gaps(seams: Floats, which: Integers | None = None, *, best: bool, back: bool = False) -> tuple[Floats, float]:
    """How far apart the two sides of these seams are, or of all; and the greatest of those."""
    found, what = np.empty(len(seams if which is None else which) + 1), kernels.POSTERIORS if back else kernels.WEIGHTS
    kernels.measure_seams(address(seams), address(which), len(found) - 1, seams.shape[-1], what + best, address(found))
    return found[:-1], found.item(-1)


def mend(
    pieces: Integers, seams: Floats, run: Callable[[Integers], None], *, best: bool, back: bool, hope: int
) -> Integers:
    """Run pieces again from their neighbours' vectors until all of `seams` agree. Return which pieces ran.

    A sequence's first piece is right, so by induction all are once the seams agree. For `hope` runs, failed seams are
    mended all at once, as their neighbours may be right; then in order, where that is certain.
    """
    count, (found, worst) = len(seams), gaps(seams, best=best, back=back)
    if worst <= TOLERANCE:
        return np.empty(0, np.int64)
    failed, mended = found > TOLERANCE, np.zeros(len(pieces), bool)
    left = np.flatnonzero(pieces[:, AFTER] >= 0)  # the piece to the left of each seam; the next is to its right
    while failed.any():
        chosen = np.flatnonzero(failed)
        hope -= max(len(chosen), 16)
        if hope < 0:
            new_sequence = np.diff(pieces[left[chosen], SEQUENCE]) > 0
            chosen = chosen[np.append(new_sequence, True) if back else np.append(True, new_sequence)]
        which = left[chosen] + (not back)
        if back:
            seams[chosen, LEFT, SMOOTHED], pieces[which, TRAIL] = seams[chosen, RIGHT, SMOOTHED], 1
        else:
            seams[chosen, RIGHT, :SMOOTHED], pieces[which, LEAD] = seams[chosen, LEFT, :SMOOTHED], 0
        run(which)
        failed[chosen], mended[which] = False, True
        beyond = pieces[which, BEFORE if back else AFTER]
        beyond = beyond[(beyond >= 0) & (beyond < count)]
        failed[beyond] = gaps(seams, beyond, best=best, back=back)[0] > TOLERANCE
    return np.flatnonzero(mended)
