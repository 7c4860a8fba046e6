"""Powers of many small matrices, for which a NumPy call would cost far more than the arithmetic."""

from markova.kernels.compiling import kernel
from markova.kernels.memory import floats


@kernel
def accumulate(stacks_at: int, matrices_at: int, groups: int, count: int, states: int, backwards: int) -> None:
    """In each stack of `count` squares, add to each the one before it, or after it, times the group's matrix."""
    size = 8 * states * states
    for group in range(groups):
        matrix = floats(matrices_at + size * group)
        for n in range(1, count):
            at = stacks_at + size * (group * count + (count - 1 - n if backwards else n))
            written, read = floats(at), floats(at + size if backwards else at - size)
            for i in range(states):
                for j in range(states):
                    total, k = written[i * states + j], 0
                    while k < states:
                        total += read[i * states + k] * matrix[k * states + j]
                        k += 1
                    written[i * states + j] = total
