"""`fit`: from data, and perhaps a start, to a `Fit`."""

from dataclasses import replace
from operator import is_
from typing import Any

import numpy as np

from markova.arrays import Seed
from markova.data.chunks.detect import is_chunked
from markova.data.keys import Key
from markova.io.atomic import FileName
from markova.learning import starts
from markova.learning.checkpoints import Checkpoint, Finalist
from markova.learning.evaluation import evaluate
from markova.learning.field import Field, standings
from markova.learning.ordering import in_order
from markova.learning.pilot import set_up_chunks
from markova.learning.polish import Climb, Stopping
from markova.learning.progress import Progress
from markova.learning.race import Race
from markova.learning.request import Request
from markova.learning.result import Fit
from markova.learning.setup import Setup, set_up
from markova.learning.training import Training
from markova.learning.updates import kept_wide
from markova.model.hmm import HMM
from markova.validation import make_generator, require_integer

MAX_RESTART_COUNT = 100_000


class FitInterrupted(KeyboardInterrupt):
    """Ctrl-C during a fit. `fit` is the best so far; at a prompt, it is `sys.last_value.fit`."""

    def __init__(self, fit: Fit) -> None:
        super().__init__(
            "The fit was interrupted. The best so far is this exception's .fit (at a prompt: sys.last_value.fit)."
        )
        self.fit = fit


def fit(
    data: Any,
    states: Any = None,
    emission: Any = None,
    *,
    start: HMM | None = None,
    initial: Any = None,
    transition: Any = None,
    final: Any = None,
    fixed: Any = None,
    labels: Any = None,
    weights: Any = None,
    smoothing: float = 0.0,
    method: str = "auto",
    max_iterations: int = 2000,
    tolerance: float = 1e-8,
    restarts: int | None = None,
    rng: Seed = None,
    progress: bool | None = None,
    checkpoint: FileName | None = None,
    lengths: Any = None,
    sequence: Key = None,
    time: Key = None,
) -> Fit:
    """Fit a model by maximum likelihood: from nothing, from labels, or from the model `start`.

    - `states`: a count or names. `emission`: a family, or `{column: family}`; values in it are starting values.
    - `initial`: "stationary", "free", probabilities or a `Logit`. The default is stationary for one sequence of a chain
      that can reach every state, and otherwise free. With `start` it follows that model.
    - `transition`: a Boolean mask of the allowed moves, or starting values, whose zeros stay zero. Or a `Logit`, a
      `SemiMarkov` or a `ContinuousTime`.
    - `fixed`: names of parameters to hold, or `{name: values}` with None for the entries that are free.
    - `labels`: known states, as a column's name or shaped like the data, with None where unknown.
    - `weights`: one for each sequence. `smoothing`: a count added to each start and transition.
    - `method`: "em", "direct", or "auto", which turns to direct maximisation where EM is slow or has no closed form.
    - `tolerance`: the gain in log-likelihood at which to stop; 0 never stops early.
    - `restarts`: how many starts to race. The same `rng` gives the same fit.
    - `checkpoint`: a file in which to keep the progress. If it exists, the same call goes on from there.
    """
    stopping = Stopping.of(method, max_iterations, tolerance)
    restarts = None if restarts is None else require_integer(restarts, "restarts", minimum=1, maximum=MAX_RESTART_COUNT)
    request = Request(states, emission, start, initial, transition, final, fixed, smoothing)
    chunked = is_chunked(data) and not (isinstance(data, np.ndarray) and labels is not None)
    where = {"lengths": lengths, "sequence": sequence, "time": time}
    arguments = data, request, labels, weights, where
    setup = set_up_chunks(*arguments) if chunked else set_up(*arguments, borrows=True)
    try:
        return fit_setup(setup, stopping, restarts, rng if rng is None else make_generator(rng), progress, checkpoint)
    finally:
        if isinstance(setup.training, Training):
            setup.training.give_back()


def fit_setup(
    setup: Setup,
    stopping: Stopping,
    restarts: int | None,
    rng: Seed,
    progress: bool | None,
    file: FileName | None = None,
) -> Fit:
    watcher, checkpoint = _Watcher(Progress(progress)), Checkpoint(file, setup)
    try:
        with watcher.progress:
            checkpoint.finalists = checkpoint.finalists or _finalists(setup, stopping.tolerance, restarts, rng, watcher)
            stopping = stopping if setup.families_given and restarts in (None, 1) else replace(stopping, patience=3)
            climb = _polished(setup, stopping, checkpoint, watcher)
    except KeyboardInterrupt:
        if watcher.climb is None and watcher.raced is None:
            raise
        raise FitInterrupted(_result(setup, watcher.best(setup, stopping), "interrupted")) from None
    return _result(
        setup, climb, "converged" if climb.converged else "unbounded" if climb.unbounded else "max_iterations"
    )


class _Watcher:
    """Shows progress, and remembers the best so far in case of Ctrl-C."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.raced: tuple[float, Any, int] | None = None
        self.climb: Climb | None = None
        self._done = 0.0

    def racing(self, field: Field, done: float) -> None:
        standing = np.where(field.suspect, -np.inf, field.objective)
        copy, self._done = int(standing.argmax()), done
        if self.raced is None or standing[copy] > self.raced[0]:
            self.raced = standing[copy], field.models, copy
        self.progress.show("racing starts", done)

    def climbing(self, climb: Climb) -> None:
        if self.climb is None or climb.top.objective[0] >= self.climb.top.objective[0]:
            self.climb = climb
        if not self.progress.is_due:
            return
        steps = len(climb.history) - 1
        share = max(
            steps / max(climb.stopping.max_iterations, 1), steps / (steps + 30) * (climb.stopping.tolerance > 0)
        )
        self.progress.show(
            f"update {steps}, log-likelihood {climb.history[-1]:.4f}", self._done + (1 - self._done) * share
        )

    def best(self, setup: Setup, stopping: Stopping) -> Climb:
        if self.climb is not None:
            return self.climb
        assert self.raced is not None
        top = evaluate(
            setup.design, starts.softened(setup.design, self.raced[1].take([self.raced[2]]), 1e-9), setup.training
        )
        return Climb(setup.design, setup.training, stopping, top, history=[float(top.log_likelihood[0])])


def _finalists(setup: Setup, tolerance: float, restarts: int | None, rng: Seed, watcher: _Watcher) -> list[Finalist]:
    design, given = setup.design, setup.families_given
    labelled = setup.training.is_labelled(design.states)
    labelled = labelled and not any(family.has_hidden_parts for family in design.first.families)
    if restarts not in (None, 1) or not (given or labelled):
        return Race(setup, max(tolerance / 10, 1e-10), make_generator(rng), watcher.racing).run(restarts)
    return [Finalist(design.first if given else kept_wide(design, design.first))]


def _polished(setup: Setup, stopping: Stopping, checkpoint: Checkpoint, watcher: _Watcher) -> Climb:
    """Take each finalist that could still win to the top of its hill."""
    design, training, finalists = setup.design, setup.training, checkpoint.finalists
    best: tuple[float, Climb] | None = None
    for number, finalist in enumerate(finalists):
        if best is not None and finalist.standing <= best[0] - 3 - 2e-6 * training.observed_steps:
            continue
        first = evaluate(design, finalist.models, training)
        if finalist.history and not np.isclose(first.log_likelihood[0], finalist.history[-1], 1e-10, 1e-9):
            raise checkpoint.refusal()
        if first.dead_row is not None:
            raise setup.sequences.impossible(first.dead_row)

        def report(climb: Climb, number: int = number) -> None:
            checkpoint.note(number, climb)
            watcher.climbing(climb)

        climb = Climb(design, training, stopping, first, report, list(finalist.history), finalist.converged)
        if (
            finalist.settled
            and stopping.max_iterations
            and abs(first.log_likelihood[0] - finalist.standing) < stopping.tolerance
        ):
            climb.history, climb.converged = (
                [min(finalist.standing, first.log_likelihood[0]), first.log_likelihood[0]],
                True,
            )
        climb.run()
        checkpoint.note(number, climb, ended=True)
        top, score = climb.top, 0.0
        if len(finalists) > 1:
            [score] = standings(Field.of(design, top.models, top.objective, top.visits), training.observed_steps)
        best = (score, climb) if best is None or score > best[0] + 1e-6 else best
    assert best is not None
    return best[1]


def _result(setup: Setup, climb: Climb, reason: str) -> Fit:
    design, training, top = setup.design, setup.training, climb.top
    models = top.models
    if len(climb.history) > 1:
        finishing = zip(models.families, top.statistics, design.rules, strict=True)
        families = [family.finished(sums, rules) for family, sums, rules in finishing]
        if not all(map(is_, families, models.families, strict=True)):
            models = replace(models, families=tuple(families))
    top = top if models is top.models else evaluate(design, models, training)
    if setup.interchangeable and (ordered := in_order(design, models)) is not models:
        # A family of the user's may tell its states apart by more than its parameters, and then they cannot be sorted.
        reordered = evaluate(design, ordered, training)
        top = reordered if np.isclose(reordered.log_likelihood[0], top.log_likelihood[0], 1e-9, 1e-9) else top
    return Fit(setup, top, climb, reason)
