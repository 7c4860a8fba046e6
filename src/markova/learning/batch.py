"""Fit a model to each of many groups at once. Each lane holds one start of one group."""

from dataclasses import dataclass, replace

import numpy as np

from markova.arrays import Array, Booleans, Floats, Integers, spans
from markova.emissions.sample import Sample, Symbols
from markova.learning import starts
from markova.learning.design import Design, Models
from markova.learning.evaluation import Evaluation, evaluate
from markova.learning.field import suspect
from markova.learning.leaps import Leaps
from markova.learning.polish import Stopping
from markova.learning.training import Training
from markova.learning.updates import update
from markova.parallel import run_tasks

Posed = tuple[Design, Training]

_BLOCK_CELLS = 2**21  # rows times states in one heat of one block of groups
_FIRST_STARTS = 4
_PROMPT = 14  # steps in which the finalists of a clear case settle
_ROUGH = 1e-3  # the gain at which a start has settled in a heat
_LEAST, _HELD = 1e-3, 0.1  # the limits on a state's width, as shares of its group's sd


@dataclass(slots=True)
class Entries:
    """Models, with the group that each is for and how it stands."""

    groups: Integers
    models: Models
    objective: Floats
    settled: Booleans

    @classmethod
    def of(cls, groups: Integers, models: Models) -> Entries:
        return cls(groups, models, np.full(len(groups), -np.inf), np.zeros(len(groups), bool))

    def take(self, which: Integers) -> Entries:
        return Entries(self.groups[which], self.models.take(which), self.objective[which], self.settled[which])

    @staticmethod
    def join(many: list[Entries]) -> Entries:
        groups, *rest = map(np.concatenate, zip(*((e.groups, e.objective, e.settled) for e in many), strict=True))
        return Entries(groups, Models.join([own.models for own in many]), *rest)

    def leaders(self, count: int, margin: float, apart: float = 1e-3) -> Entries:
        """Each group's best few, as far as `margin` behind. Of those not `apart`, one stands for all."""
        order = np.lexsort((-self.objective, self.groups))
        order = order[self.objective[order] > -np.inf]
        groups, objective = self.groups[order], self.objective[order]
        distinct = (np.diff(groups, prepend=-1) > 0) | (np.diff(objective, prepend=np.inf) <= -apart)
        order, groups, objective = order[distinct], groups[distinct], objective[distinct]
        best = np.searchsorted(groups, groups)
        return self.take(order[(np.arange(len(order)) - best < count) & (objective >= objective[best] - margin)])


class Batch:
    """Group g has the sequences `firsts[g]` to `firsts[g + 1]` of `training`.

    A group on which every start collapses, or that has no spread, gets no result here.
    """

    def __init__(self, design: Design, training: Training, firsts: Integers, stopping: Stopping) -> None:
        self._design, self._training, self._firsts, self._stopping = design, training, firsts, stopping
        self._edges = training.offsets[firsts]
        self.usable = np.diff(self._edges) >= 4 * design.states
        found = [None if isinstance(sample, Symbols) else self._standardised(sample) for sample in training.samples]
        self._sds = [own and own[0] for own in found]
        self._numbers = np.hstack([np.empty((training.rows, 0), np.float32), *(own[1] for own in found if own)])

    def _standardised(self, sample: Sample) -> tuple[Floats, Floats]:
        """Each group's sds, and the values in those from its mean. One with no spread is not `usable`."""
        x, sizes = sample.values.reshape(len(sample.values), -1), np.diff(self._edges)
        firsts, seen = np.minimum(self._edges[:-1], len(x)), x == x

        def means(values: Array) -> Floats:
            padded = np.vstack([np.where(seen, values, 0.0) if sample.missing else values, np.zeros(x.shape[1])])
            return np.add.reduceat(padded, firsts) / np.maximum(sizes, 1)[:, None]

        with np.errstate(all="ignore"):
            share = means(seen) if sample.missing else 1.0
            deviations = x - (mean := means(x) / share).repeat(sizes, axis=0)
            sd = np.sqrt(means(deviations**2) / share)
            self.usable &= ((sd > 1e-12 * np.abs(mean) + 1e-100) & (sd < 1e100)).all(axis=1)
            return sd, np.where(seen, np.clip(deviations / sd.repeat(sizes, axis=0), -4, 4), 0.0).astype(np.float32)

    def posed(self, groups: Integers) -> Posed:
        """With a model for each entry of `groups`."""
        design, offsets = self._design, self._training.offsets
        own = spans(self._firsts[groups], self._firsts[groups + 1])
        owners = np.repeat(np.arange(len(groups)), np.diff(self._firsts)[groups])
        limits = tuple(
            own and own.at(_LEAST * (sd := sds[groups].repeat(design.states, 0)), _HELD * sd)  # type: ignore[index]
            for own, sds in zip(design.limits, self._sds, strict=True)
        )
        training = self._training.stretches(offsets[own], offsets[own + 1])
        return replace(design, limits=limits), replace(training, owners=owners)

    def _started(self, groups: Integers, kinds: range, rng: np.random.Generator) -> tuple[Entries, Posed]:
        """Guess every step's state, in the same ways in all groups, and estimate from that."""
        rows = spans(self._edges[groups], self._edges[groups + 1])
        numbers, symbols = self._numbers[rows], [s.take(rows) for s in self._training.samples if isinstance(s, Symbols)]
        guesses = [starts.quick_guess(numbers, symbols, self._design.states, kind, rng) for kind in kinds]
        design, training = posed = self.posed(groups := np.tile(groups, len(kinds)))
        labelled = replace(training, labels=np.concatenate(guesses))
        models = update(design, evaluate(design, design.first.take([0] * len(groups)), labelled), exact=False)
        models = replace(models, start=design.first.start.repeat(len(groups), axis=0))
        return Entries.of(groups, starts.softened(design, models, 0.03)), posed

    def advance(self, entries: Entries, steps: int, tolerance: float, fresh: Posed | None = None) -> Entries:
        """Entries that have settled drop out, whenever that saves enough to pay for gathering the rest."""
        if not len(entries.groups):
            return entries
        groups, done, best = entries.groups, [], np.full(len(self.usable), -np.inf)
        design, training = fresh or self.posed(groups)
        leaps = Leaps(design, evaluate(design, entries.models, training), plain=2 if fresh else 1)
        for step in range(steps + 1):
            collapsed = leaps.latest.levels.any(axis=(0, 2))
            np.maximum.at(best, groups, np.where(collapsed, -np.inf, leaps.objective))
            settled = collapsed | leaps.is_done(best[groups], tolerance, step)
            if settled.mean() > 0.2 or step == steps:
                models = leaps.models()
                objective = np.where(suspect(design, models, leaps.visits), -np.inf, leaps.objective)
                leaving = settled | (step == steps)
                done.append(Entries(groups, models, objective, settled).take(np.flatnonzero(leaving)))
                if leaving.all():
                    break
                leaps = leaps.take(np.flatnonzero(~leaving))
                design, training = self.posed(groups := groups[~leaving])
            leaps.advance(design, training)
        return Entries.join(done)

    def _heats(self, groups: Integers, kinds: range, rng: np.random.Generator) -> Entries:
        (entries, posed), count = self._started(groups, kinds, rng), len(kinds)
        entries = self.advance(entries, 3, _ROUGH, posed)
        while count > _FIRST_STARTS:
            entries = self.advance(entries.leaders(count := count // 3 + 1, 10.0), 6, _ROUGH)
        return entries.leaders(2, 10.0, 1e-3 * (kinds.start > 0))

    def _raced(self, groups: Integers, kinds: range, rng: np.random.Generator) -> Entries:
        """Two finalists for each group. Blocks of groups run side by side, so that no core waits for Python."""
        cells = np.cumsum(np.diff(self._edges)[groups]) * len(kinds) * self._design.states
        blocks = np.split(groups, np.flatnonzero(np.diff(cells // _BLOCK_CELLS)) + 1)
        sources = rng.spawn(len(blocks))
        entries = Entries.join(run_tasks(lambda n: self._heats(blocks[n], kinds, sources[n]), len(blocks)))
        return (
            replace(entries, models=starts.softened(self._design, entries.models, 1e-5))
            if len(entries.groups)
            else entries
        )

    def searched(self, groups: Integers, restarts: int | None, rng: np.random.Generator) -> Entries:
        """The best of each group. By default, those on which two of the first starts soon agree get no more."""
        if restarts is not None:
            return self.polished(self._raced(groups, range(restarts), rng))
        stopping, states = self._stopping, self._design.states
        first = self._raced(groups, range(_FIRST_STARTS), rng)
        first = self.advance(first, min(_PROMPT, stopping.max_iterations) - 1, stopping.tolerance)
        best = first.leaders(1, 0.0)
        tops = np.zeros(len(self.usable))
        tops[best.groups] = best.objective
        agreeing = np.bincount(first.groups, first.objective > tops[first.groups] - 0.1, len(tops))
        done = best.take(np.flatnonzero(best.settled & (agreeing[best.groups] > 1)))
        if not len(doubtful := np.setdiff1d(groups, done.groups)):
            return done
        more = self._raced(doubtful, range(_FIRST_STARTS, _FIRST_STARTS + min(4 * states, 32)), rng)
        rest = Entries.join([best.take(np.flatnonzero(np.isin(best.groups, doubtful))), more])
        return Entries.join([done, self.polished(rest.leaders(2, 2.0))])

    def polished(self, entries: Entries) -> Entries:
        """The best of each group, at the top of its hill."""
        return self.advance(entries, self._stopping.max_iterations - 1, self._stopping.tolerance).leaders(1, 0.0)

    def evaluated(self, groups: Integers, models: Models) -> Evaluation:
        design, training = self.posed(groups)
        return evaluate(design, models, training)
