"""Single passes along the data, to check it."""

from markova.kernels.compiling import kernel
from markova.kernels.memory import integers

_EXPONENT_BITS = 2047 << 52


@kernel
def add_up_lengths(lengths_at: int, sequences: int, rows: int, offsets_at: int) -> None:
    """Find where each sequence starts and the last ends. That is -1 if a length is below 0 or they pass `rows`."""
    lengths, offsets, total, signs = integers(lengths_at), integers(offsets_at), 0, 0
    for sequence in range(sequences):
        length = lengths[sequence]
        offsets[sequence], total = total, total + length
        signs |= length | total | (rows - total)
    offsets[sequences] = total if signs >= 0 else -1


@kernel
def find_not_finite(floats_at: int, count: int, found_at: int) -> None:
    """Set a flag if any float is infinite or NaN. Only those have every bit of the exponent set."""
    bits, signs = integers(floats_at), 0
    for index in range(count):
        signs |= _EXPONENT_BITS - 1 - (bits[index] & _EXPONENT_BITS)
    if signs < 0:
        integers(found_at)[0] = 1
