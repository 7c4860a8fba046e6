"""Cut sequences into pieces, and measure how well neighbouring pieces agree."""

import math

from markova.kernels.best_path import DEEP
from markova.kernels.compiling import kernel
from markova.kernels.memory import floats, integers
from markova.kernels.records import (
    AFTER,
    BEFORE,
    EXPONENT,
    LEAD,
    LOG,
    MANTISSA,
    OUTCOME_FIELDS,
    PARTS,
    PIECE_FIELDS,
    REVERSED,
    SEQUENCE,
    SMOOTHED,
    START,
    STOP,
    TRAIL,
)

# What `measure_seams` compares.
WEIGHTS, SCORES, POSTERIORS, CHOICES = range(4)
_DEEP_SLACK = 40.0  # a deep score is rounded at every step, which adds up to this many tolerances in a long piece


@kernel
def add_up_logs(pieces_at: int, outcomes_at: int, count: int, logs_at: int) -> None:
    """Add each piece's log-likelihood to its sequence's."""
    for index in range(count):
        sequence = integers(pieces_at)[PIECE_FIELDS * index + SEQUENCE]
        floats(logs_at)[sequence] += floats(outcomes_at)[OUTCOME_FIELDS * index + LOG]


@kernel
def add_totals(sums_at: int, more_at: int, count: int) -> None:
    """The padding between totals holds anything, of which NumPy would warn."""
    for index in range(count):
        floats(sums_at)[index] += floats(more_at)[index]


@kernel
def find_longest(offsets_at: int, sequences: int, found_at: int) -> None:
    """Find which sequence is the longest, and its length."""
    offsets, found, which, longest = integers(offsets_at), integers(found_at), 0, -1
    for sequence in range(sequences):
        if offsets[sequence + 1] - offsets[sequence] > longest:
            which, longest = sequence, offsets[sequence + 1] - offsets[sequence]
    found[0], found[1] = which, longest


@kernel
def cut(offsets_at: int, sequences: int, most: int, overlap: int, spared: int, pieces_at: int, count_at: int) -> None:
    """Cut each sequence longer than `spared` into equal pieces of at most `most` steps. An empty sequence has none."""
    offsets, count, seams = integers(offsets_at), 0, 0
    for sequence in range(sequences):
        start, length = offsets[sequence], offsets[sequence + 1] - offsets[sequence]
        parts = (length + most - 1) // most if length > max(most, spared) else min(length, 1)
        for part in range(parts):
            piece, first, last = integers(pieces_at + 8 * PIECE_FIELDS * count), part == 0, part == parts - 1
            piece[START] = start if first else start + length * part // parts
            piece[STOP] = start + length if last else start + length * (part + 1) // parts
            piece[LEAD], piece[BEFORE] = (0, -1) if first else (overlap, seams - 1)
            piece[TRAIL], piece[AFTER] = (0, -1) if last else (overlap + 1, seams)
            piece[SEQUENCE], piece[REVERSED] = sequence, 0
            count += 1
            seams += not last
    integers(count_at)[0], integers(count_at)[1] = count, seams


@kernel
def measure_pieces(pieces_at: int, which_at: int, count: int, found_at: int) -> None:
    """Find the steps of each of these pieces, and after them the greatest and the sum."""
    found, longest, total = integers(found_at), 0, 0
    for index in range(count):
        piece = integers(pieces_at + 8 * PIECE_FIELDS * integers(which_at)[index])
        found[index] = steps = piece[STOP] - piece[START] + piece[LEAD] + piece[TRAIL]
        longest, total = max(steps, longest), total + steps
    found[count], found[count + 1] = longest, total


@kernel
def measure_seams(seams_at: int, which_at: int, count: int, states: int, what: int, gaps_at: int) -> None:
    """The greatest relative difference between the two sides of each seam; infinite if one is not yet known.

    The seams are those listed or, with no list, the first so many. The greatest gap of all goes after theirs.
    """
    gaps = floats(gaps_at)
    gaps[count] = 0.0
    for index in range(count):
        record = seams_at + 16 * PARTS * states * (integers(which_at)[index] if which_at else index)
        left, right = floats(record), floats(record + 8 * PARTS * states)
        worst, alive = 0.0, what >= POSTERIORS
        for k in range(1 if what == CHOICES else states):
            at = (SMOOTHED if what >= POSTERIORS else MANTISSA) * states + k
            a, b = left[at], right[at]
            alive |= a != (-math.inf if what == SCORES else 0.0)
            if what == WEIGHTS and a > 0 and b > 0 and left[EXPONENT * states + k] != right[EXPONENT * states + k]:
                b *= 2.0 ** (right[EXPONENT * states + k] - left[EXPONENT * states + k])
            if a != b:
                least = 1.0 if what == SCORES else 1e-250 if what == POSTERIORS else 0.0
                gap = abs(a - b) / max(min(abs(a), abs(b)), least)
                gap /= _DEEP_SLACK if what == SCORES and max(a, b) < DEEP else 1.0
                worst = max(worst, gap) if gap >= 0 else math.inf
        gaps[index] = worst if alive else 0.0  # past an impossible step there is nothing to get right
        gaps[count] = max(gaps[index], gaps[count])
