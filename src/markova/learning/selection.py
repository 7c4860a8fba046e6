"""`select`: choose the number of states."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from markova.arrays import Seed
from markova.errors import DataError, MarkovaError, format_list
from markova.learning.evaluation import rescored
from markova.learning.fitting import fit, fit_setup
from markova.learning.request import MOST_STATES
from markova.learning.result import Fit
from markova.learning.training import Training, in_memory
from markova.text import Table, aligned
from markova.validation import make_generator, require_integer

_CRITERIA = ("bic", "aic", "held_out")


@dataclass(frozen=True)
class Selection:
    """`fits` maps each number of states to its `Fit`, and `best` is the one that `criterion` prefers."""

    best: Fit
    fits: dict[int, Fit]
    criterion: str
    _columns: dict[str, list[Any]]

    @property
    def table(self) -> Any:
        """A row for each fit: a dataframe if the data was one, and otherwise a NumPy structured array."""
        frame = self.best._setup.sequences.frame
        if frame is None:
            kinds = [(name, np.array(values).dtype) for name, values in self._columns.items()]
            return np.array(list(zip(*self._columns.values(), strict=True)), kinds)
        return frame.create_frame(self._columns)

    def _rows(self) -> list[list[str]]:
        return [list(self._columns)] + [
            [f"{v:.3f}" if isinstance(v, float) else str(v) for v in row]
            for row in zip(*self._columns.values(), strict=True)
        ]

    def __repr__(self) -> str:
        return f"{aligned(self._rows())}\nBest by {self.criterion}: {self.best.model.n_states} states."

    def _repr_html_(self) -> str:
        return Table(f"Best by {self.criterion}: {self.best.model.n_states} states", self._rows()).__html__()


def _parted(training: Training, share: float) -> tuple[Training, Training | None]:
    """The data to learn from, and the data to score. With few sequences the ends are held out, and that is None."""
    every = np.arange(len(training.lengths))
    if len(every) * share >= 2:
        held = np.diff(np.floor(np.arange(len(every) + 1) * share)) > 0
        return training.of_sequences(every[~held]), training.of_sequences(every[held])
    starts = training.offsets[:-1][training.lengths > 0]
    return training.stretches(
        starts, starts + np.ceil(training.lengths[training.lengths > 0] * (1 - share)).astype(np.int64)
    ), None


def _held_out(whole: Fit, share: float, options: dict[str, Any], rng: np.random.Generator) -> float:
    """The log-likelihood of the held-out part, given what came before it, under a fit that never saw it."""
    setup = whole._setup
    training = in_memory(setup.training, "Holding out a share")
    learnt, held = _parted(training, share)
    nothing = not 0 < learnt.observed_steps < setup.training.observed_steps
    if nothing or (held is None and setup.design.template.ending is not None):
        raise DataError(
            "There are too few sequences or observed steps to hold out. Use criterion='bic', or change held_out."
        )
    part = fit_setup(
        replace(setup, training=learnt), whole._stopping, options.get("restarts"), rng, options.get("progress")
    )
    scored = held or training
    samples = list(
        map(
            lambda f, new, old: f.as_new(new, old),
            part._top.models.families,
            scored.samples,
            learnt.samples,
            strict=True,
        )
    )
    score = float(
        rescored(setup.design, part._top.models, replace(scored, samples=samples), part._top).log_likelihood[0]
    )
    return score if held else score - part.log_likelihood


def select(
    data: Any,
    states: Iterable[int],
    emission: Any,
    *,
    criterion: str = "bic",
    held_out: Any = 0.2,
    rng: Seed = None,
    **options: Any,
) -> Selection:
    """Fit each number of states, with any options of `fit`, and pick by "bic", "aic" or "held_out" likelihood.

    `held_out` is the share of the data to hold out, or other data to score. Every fit returned is to all of `data`.
    """
    if criterion not in _CRITERIA:
        raise MarkovaError(f"criterion must be one of {format_list(_CRITERIA)}, not {criterion!r}.")
    is_list = isinstance(states, Iterable) and not isinstance(states, Mapping)
    requested = islice(states, MOST_STATES + 1) if is_list else ()
    if not (
        counts := sorted({require_integer(k, "Each of states", minimum=1, maximum=MOST_STATES) for k in requested})
    ):
        raise MarkovaError("states must list the numbers of states to compare, such as range(1, 6).")
    by_share = isinstance(held_out, int | float)
    if by_share and not 0 < held_out < 1:
        raise MarkovaError(f"held_out must be a share above 0 and below 1, or data to score, not {held_out!r}.")
    if not by_share and criterion != "held_out":
        raise MarkovaError(f"held_out holds data, but the criterion is {criterion!r}. Add criterion='held_out'.")
    if options.get("checkpoint") is not None:
        raise MarkovaError("A checkpoint keeps one fit. Call fit for each number of states, with a file of its own.")
    generator = make_generator(rng)
    fits = {count: fit(data, count, emission, rng=generator, **options) for count in counts}
    columns: dict[str, list[Any]] = {"states": counts}
    columns |= {
        name: [getattr(f, name) for f in fits.values()]
        for name in ("log_likelihood", "n_parameters", "aic", "bic", "converged")
    }
    if criterion == "held_out":
        where: dict[str, Any] = {name: options.get(name) for name in ("sequence", "time")}
        columns[criterion] = [
            _held_out(f, held_out, options, generator) if by_share else f.model.log_likelihood(held_out, **where)
            for f in fits.values()
        ]
        if max(columns[criterion]) == -np.inf:
            raise DataError(
                "The held-out data is impossible under every fit. Add smoothing=, to the fit and to a Categorical."
            )
    losses = np.array(columns[criterion]) * (-1 if criterion == "held_out" else 1)
    return Selection(fits[counts[int(losses.argmin())]], fits, criterion, columns)
