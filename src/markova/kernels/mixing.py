"""How soon a small chain forgets where it began, with no help from the data."""

from markova.kernels.compiling import kernel
from markova.kernels.memory import floats, octets

SQUARINGS = 4


@kernel
def measure_mixing(matrix_at: int, states: int, starts_at: int, room_at: int) -> None:
    """After 2 ** `SQUARINGS` steps, find the least ratio between two starts' chances of being in one state.

    The starts are those in a mask or, with none, all. The room holds two matrices, and the ratio is left at its head.
    """
    power = floats(matrix_at)
    for turn in range(SQUARINGS):
        square = floats(room_at + 8 * states * states * (turn % 2))
        for row in range(0, states * states, states):
            for k in range(states):
                weight = power[row + k]
                for j in range(states):
                    square[row + j] = (square[row + j] if k else 0.0) + weight * power[k * states + j]
        power = square
    worst = 1.0
    for j in range(states):
        low, high = 1.0, 0.0
        for i in range(states):
            if not starts_at or octets(starts_at)[i]:
                low, high = min(power[i * states + j], low), max(power[i * states + j], high)
        worst = min(low / high, worst) if high else worst
    floats(room_at)[0] = worst
