"""Come at a sequence that never forgets from both ends at once.

The forward recursion over the rows in reverse, with the matrix transposed, gives the weight of the future. With that
and the prediction at each seam, every piece is a sequence of its own.
"""

import numpy as np

from markova.arrays import Integers
from markova.inference.runner import Runner
from markova.kernels.records import (
    AFTER,
    BEFORE,
    DEAD,
    LEFT,
    LOG,
    REFUSED,
    REVERSED,
    RIGHT,
    SMOOTHED,
    START,
    STOP,
    TRAIL,
    address,
)


def _mirrored(pieces: Integers, seams: int, overhang: bool) -> Integers:
    """Each piece in reverse. It ends with the future of the last row that the piece before it runs over.

    Seam n of these is record `seams + n`, and the one after the last holds the sequences' ending.
    """
    mirrored, goes_on = pieces.copy(), pieces[:, AFTER] >= 0
    mirrored[:, REVERSED] = 1
    mirrored[:, START] += overhang
    mirrored[:, STOP] += overhang & goes_on
    mirrored[:, BEFORE] = seams + np.where(goes_on, pieces[:, AFTER], seams)
    mirrored[:, AFTER] = seams + pieces[:, BEFORE]
    return mirrored


def from_both_ends(runner: Runner, sequences: list[Integers]) -> bool:
    """Answer for these sequences, each a list of pieces. If the data is impossible or unsound, give up and say so."""
    question, pieces, seams, count = runner.question, runner.pieces, len(runner.seams), len(runner.pieces)
    back = question.back is not None
    both = Runner(question, np.concatenate([pieces, _mirrored(pieces, seams, back)]), 2 * seams + 1)
    both.outcomes[:], both.seams[-1, RIGHT, :SMOOTHED] = (0.0, 0.0, np.inf), question.chain.ends(False)
    # For the likelihood alone, the two relays need only meet.
    middles = [0 if back else (len(own) - 1) // 2 for own in sequences]
    ahead = [own if back else own[:middle] for own, middle in zip(sequences, middles, strict=True)]
    behind = [count + own[:middle:-1] for own, middle in zip(sequences, middles, strict=True)]
    wide = question.chain.is_split  # one relay or the other will need it, and neither should wait to find out
    both.relay([own for own in ahead + behind if len(own)], whole=False, wide=wide)
    if both.alarms[DEAD] or both.alarms[REFUSED]:
        return False

    which = np.concatenate(sequences) if back else np.array(list(map(np.take, sequences, middles, strict=True)))
    runner.seams[:, RIGHT, :SMOOTHED] = both.seams[:seams, LEFT, :SMOOTHED]
    pieces[which, TRAIL] = back & (pieces[which, AFTER] >= 0)
    runner.widen(which if wide else which[both.is_wide(which)])
    runner.fields["futures"] = address(both.seams[seams:])
    runner.run(which)
    del runner.fields["futures"]
    if not back:
        runner.outcomes[:, LOG] += both.outcomes[:count, LOG] + both.outcomes[count:, LOG]
    return bool(back or not runner.alarms[DEAD])  # each half may be possible, and yet not both
