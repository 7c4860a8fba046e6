"""What a fit returns."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from markova.arrays import Booleans, Floats, Seed, frozen
from markova.errors import Argument, Message, format_list
from markova.learning.bootstrap import Bootstrap, bootstrap
from markova.learning.coordinates import ModelCoordinates
from markova.learning.evaluation import Evaluation
from markova.learning.polish import Climb
from markova.learning.setup import Setup
from markova.learning.summary import describe_dropped_rows, parameter_table, spacing_note
from markova.learning.uncertainty import Uncertainty, interval, uncertainty
from markova.model.hmm import HMM
from markova.text import Text, aligned, paragraph
from markova.validation import make_generator, require_integer

_SUMMARISED = 300  # parameters, past which a summary does not wait for standard errors


class Fit:
    """A fitted model, and how it was reached.

    - `log_likelihood` is that of `model`, with no penalty. With labels it is that of the data and the labels.
    - `history[i]` is the log-likelihood after i updates of the winning run, counted from the end of any race.
    - `converged` is true only if an update gained less than the tolerance.
    - `stop_reason` is "converged", "max_iterations", "interrupted" or, in continuous time, "unbounded".
    """

    def __init__(self, setup: Setup, top: Evaluation, climb: Climb, stop_reason: str) -> None:
        self._setup, self._stopping, self._top = setup, climb.stopping, top.bare()
        self.model = HMM._of(setup.design.parts(top.models))
        self.log_likelihood = float(top.log_likelihood[0])
        self.history: Floats = frozen(np.array(climb.history))
        self.stop_reason = stop_reason
        self.converged = stop_reason == "converged"

    @property
    def _after(self) -> str:
        """A fit that was made in a batch has no count of its updates."""
        updates = len(self.history) - 1
        return f" after {updates} update{'s' * (updates > 1)}" if updates else ""

    def __repr__(self) -> str:
        return (
            f"Fit({self.model.n_states} states, log_likelihood={self.log_likelihood:.10g}, "
            f"stop_reason={self.stop_reason!r}{self._after})"
        )

    @cached_property
    def n_parameters(self) -> int:
        """The parameters that were free to change."""
        return ModelCoordinates(self._setup.design, self._top).size

    @property
    def n_observations(self) -> float:
        """The steps with anything observed, each times its sequence's weight."""
        return self._setup.training.observed_steps

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return self.n_parameters * math.log(self.n_observations) - 2 * self.log_likelihood

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        return uncertainty(self._setup.design, self._top, self._setup.training)

    def standard_errors(self) -> dict[str, Floats]:
        """Keyed like `model.parameters()`. NaN on a boundary or where the data does not decide; 0 if fixed."""
        return {name: errors.copy() for name, errors in self._uncertainty.errors.items()}

    def errors_of(self, function: Callable[[HMM], Any]) -> Floats:
        """The standard errors of any numbers that follow from the model, such as `lambda m: m.sojourn_times()`."""
        return self._uncertainty.errors_of(function)

    def on_boundary(self) -> dict[str, Booleans]:
        """The estimates that are at the edge of what they can be, such as a probability of 0."""
        return {name: flags.copy() for name, flags in self._uncertainty.boundary.items()}

    def intervals(self, level: float = 0.95) -> dict[str, tuple[Floats, Floats]]:
        """Confidence intervals, as (lower, upper). They stay within each parameter's range."""
        found = self._uncertainty
        return {
            name: interval(v, found.errors[name], found.domains[name], level)
            for name, v in self.model.parameters().items()
        }

    def bootstrap(self, n: int = 200, *, rng: Seed = None, progress: bool | None = None) -> Bootstrap:
        """Refit n data sets drawn from the model, with the data's own lengths, missing cells and labelled steps."""
        n = require_integer(n, "n", minimum=2)
        return bootstrap(self._setup, self._top.models, self._stopping, n, make_generator(rng), progress)

    @property
    def notes(self) -> list[str]:
        """What a reader of the estimates should know."""
        collapsed = self.model._parts.states.decode(np.flatnonzero(self._top.models.levels.any(axis=(0, 1))))
        notes = [
            None
            if self.converged
            else "A rate was on its way to infinity, so the data cannot decide it. Allow fewer moves, terms or states."
            if self.stop_reason == "unbounded"
            else Message(
                f"The fit did not converge ({self.stop_reason}). Go on with ",
                Argument("start", example="fit(data, start=fit.model)"),
                ".",
            ),
            f"The spread of state {format_list(collapsed)} is held at a floor, as it was closing in on one value. "
            "For exact zeros try ZeroInflated, and for outliers StudentT."
            if collapsed
            else None,
            *describe_dropped_rows(self.model, self._setup.training.response_counts),
            None if self.model._parts.is_timed else spacing_note(self._setup.sequences),
        ]
        return [note for note in notes if note]

    def summary(self) -> str:
        """The fit, and its estimates with their standard errors and intervals, as text."""
        return Text(self._format_summary())

    def _format_summary(self) -> Message:
        sequences, model, few = self._setup.sequences, self.model, self.n_parameters <= _SUMMARISED
        start = "stationary" if self._setup.design.stationary else "free or given"
        lines = [
            f"{model.n_states} states, {start} start; {self.n_observations:,.10g} observed steps in "
            f"{sequences.count:,} sequence{'s' * (sequences.count != 1)}",
            f"log-likelihood {self.log_likelihood:.4f}, {self.n_parameters} free parameters, "
            f"AIC {self.aic:.2f}, BIC {self.bic:.2f}",
            f"{self.stop_reason}{self._after}",
        ]
        notes = self.notes + [f"With over {_SUMMARISED} parameters, errors are left to standard_errors()."] * (not few)
        rows = parameter_table(model, self._uncertainty if few else None)
        return Message(
            "\n".join([*lines, "", aligned(rows), *[""] * bool(notes)]), *(Message("\n", note) for note in notes)
        )

    def _repr_html_(self) -> str:
        """With no standard errors, which could take longer than the fit did."""
        opening = (
            f"Log-likelihood {self.log_likelihood:.4f}, AIC {self.aic:.2f}, BIC {self.bic:.2f}; {self.stop_reason}"
            f"{self._after}. summary() adds standard errors."
        )
        return "".join(map(paragraph, [opening, *self.notes])) + self.model._repr_html_()
