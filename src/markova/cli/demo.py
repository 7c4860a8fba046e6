"""The Dow example, worked from first principles and then by the fast algorithms. Every figure is computed."""

import math
import textwrap
from collections.abc import Iterable, Sequence

import numpy as np

from markova.arrays import Floats
from markova.data.paths import Path
from markova.errors import DataError, suggest_match
from markova.inference.enumeration import MOST_PATHS
from markova.learning.fitting import fit
from markova.model.hmm import HMM
from markova.text import aligned

STATES, DRINKS = ["down", "up", "same"], ["coffee", "oj", "tea"]
_UPDATES = 10

DOW = HMM.from_columns(
    states=STATES,
    symbols=DRINKS,
    state0=[0.5, 0.3, 0.2],
    transition=[[0.2, 0.6, 0.6], [0.3, 0.2, 0.3], [0.5, 0.2, 0.1]],
    emission=[[0.1, 0.6, 0.2], [0.6, 0.3, 0.1], [0.3, 0.1, 0.7]],
)


def _heading(title: str) -> str:
    return f"{title}\n{'-' * len(title)}"


def _prose(text: str) -> str:
    return textwrap.fill(text, 88)


def _table(corner: str, rows: Iterable[object], columns: Sequence[str], values: Floats, digits: int = 5) -> str:
    body = [[str(name), *(f"{v:.{digits}f}" for v in row)] for name, row in zip(rows, values, strict=True)]
    return textwrap.indent(aligned([[corner, *columns], *body]), "  ")


def _path(path: Path) -> str:
    small = path.log_probability < -700  # past what a float can hold
    figure = f"exp({path.log_probability:.5f})" if small else f"{math.exp(path.log_probability):.5e}"
    return f"  {figure}  {' '.join(map(str, path.indices))}"


def _matrices(model: HMM, digits: int) -> list[str]:
    assert model.state0 is not None
    return [
        _table("next \\ today", STATES, STATES, model.transition.T, digits),
        _table("drink \\ today", DRINKS, STATES, model.emission.probabilities.T, digits),
        _table("", ["state0, at time 0"], STATES, model.state0[None], digits),
    ]


def _without_evidence() -> list[str]:
    assert DOW.state0 is not None
    future = DOW.forecast(10)
    rows = np.hstack([future.state_probabilities, future.symbol_probabilities])
    table = _table("time", range(11), STATES + DRINKS, np.vstack([np.append(DOW.state0, [np.nan] * 3), rows]))
    up, drinks = STATES.index("up"), DOW.emission.probabilities
    factors = [DOW.initial[up], DOW.transition[up, up], DOW.transition[up, up], *drinks[up]]
    return [
        _heading("2. With no evidence"),
        _prose(
            "Multiply by the first matrix to move a day on, and by the second "
            "to get that day's drink. The start is soon forgotten."
        ),
        "\n".join(line.replace("nan", "").rstrip() for line in table.splitlines()),
        _heading("3. One path"),
        _prose(
            "The chance of a path together with its drinks is a product: its first state, each move, and each drink. "
            "The chain moves once before the first drink, so the first factor comes from time 1 above. "
            "For (up, up, up) with (coffee, oj, tea):"
        ),
        f"  {' x '.join(f'{f:g}' for f in factors)} = {math.exp(DOW.log_probability(DRINKS, ['up'] * 3)):.6g}",
    ]


def _brute_force(seen: list[int]) -> list[str]:
    told = (
        f"The drinks seen at times 1 to {len(seen)} are {', '.join(DRINKS[d] for d in seen)} "
        f"({' '.join(map(str, seen))})."
    )
    key = "The likeliest, with 0 = down, 1 = up and 2 = same:"
    if len(seen) * math.log(3) > math.log(MOST_PATHS / 4):
        more = f"That makes 3^{len(seen)} paths, which is too many to list, so these come from best_paths."
        return [
            _heading("4. Too many paths"),
            _prose(f"{told} {more} {key}"),
            "\n".join(map(_path, DOW.best_paths(seen, 10))),
        ]
    paths = DOW.enumerate_paths(seen)
    wrong = math.exp(DOW.replace(initial=DOW.state0).log_likelihood(seen))
    return [
        _heading("4. Every path, by brute force"),
        _prose(f"{told} That makes 3^{len(seen)} = {len(paths):,} paths, each with such a product. {key}"),
        "\n".join(map(_path, paths[:10])),
        _prose(
            f"All of them sum to {paths.total_probability:.11e}, the chance of these drinks. "
            f"Forgetting the move before the first drink would give {wrong:.4e}. "
            "The paths through a state, as a share of that sum, give its probability at each time:"
        ),
        _table("time", range(1, len(seen) + 1), STATES, paths.marginals),
        _prose(
            f"(The next table differs from this one by at most {np.abs(DOW.smooth(seen) - paths.marginals).max():.0e}.)"
        ),
    ]


def _algorithms(seen: list[int]) -> list[str]:
    best, learnt = DOW.decode(seen), fit(seen, start=DOW, method="em", max_iterations=_UPDATES, tolerance=0)
    return [
        _heading("5. Forward-backward"),
        _prose(
            "Paths that meet in a state share their future, so they can be added up as they go. One pass each way "
            f"gives the state probabilities, in time that grows only with the days. "
            f"The log of the total is {DOW.log_likelihood(seen):.8f}."
        ),
        _table("time", range(1, len(seen) + 1), STATES, DOW.smooth(seen)),
        _heading("6. Viterbi"),
        _prose("Keep the best way into each state in place of the sum, and the same pass finds the first path above."),
        f"{_path(best)}\n{textwrap.indent(_prose(' '.join(best.states)), '  ')}",
        _heading("7. Baum-Welch"),
        _prose(
            "Count the moves and drinks that the state probabilities expect, turn the counts into new matrices, and "
            "repeat. No update can make the drinks less likely."
        ),
        _table("update", range(_UPDATES + 1), ["log-likelihood"], learnt.history[:, None]),
        _prose(
            f"These are the learnt matrices. From only {len(seen)} days, they describe those days more than the market."
        ),
        *_matrices(learnt.model, 3),
    ]


def _read_drinks(text: str) -> list[int]:
    codes = {name: code for code, drink in enumerate(DRINKS) for name in (drink, str(code))}
    words = text.replace(",", " ").lower().split()
    for position, word in enumerate(words or [""], 1):
        if word not in codes:
            raise DataError(
                f"Drink {position} of --seen is {word!r}. Use coffee, oj and tea, or 0, 1 and 2."
                f"{suggest_match(word, DRINKS)}"
            )
    return [codes[word] for word in words]


def lesson(drinks: str) -> str:
    seen = _read_drinks(drinks)
    opening = [
        _heading("1. A hidden Markov model"),
        _prose(
            "Each day the Dow goes down, goes up or stays the same, but we cannot see it. We see only a trader's "
            "morning drink. Tomorrow's market depends on today's, and so does today's drink. Each column sums to 1."
        ),
        *_matrices(DOW, 1),
    ]
    return "\n\n".join([*opening, *_without_evidence(), *_brute_force(seen), *_algorithms(seen)])
