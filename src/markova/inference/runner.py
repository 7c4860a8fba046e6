"""Run a question's stages over pieces of the data, in scaled arithmetic where that is safe and wide where not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from markova.arrays import Booleans, Floats, Integers, spans
from markova.inference.chain import Chain
from markova.kernels import bands, forward, pruning
from markova.kernels.compiling import LANES
from markova.kernels.launch import Launch, Pipeline
from markova.kernels.pieces import measure_pieces
from markova.kernels.records import (
    DENSE,
    DENSITY_TILE,
    KEEP_FILTERED,
    LEAD,
    LOST,
    OUTCOME_FIELDS,
    PARTS,
    PICKED,
    REVERSED,
    SHIFTED,
    SPARSE,
    START,
    STOP,
    TRAIL,
    Step,
    address,
    stage_kernel,
    words,
)
from markova.kernels.rings import Best, Scaled, Weight, Wide
from markova.kernels.terms import Term, density_steps
from markova.parallel import run_tasks

Stages = Callable[[type[Weight], int], list[Step]]
_LEG = 2e7  # nanoseconds of work, at the cost of a step in lanes
_NONE = np.empty(0, np.int64)


@dataclass(slots=True)
class Question:
    """What to do besides the forward recursion. `ahead` and `back` give stages for an arithmetic and a width."""

    chain: Chain
    terms: Sequence[Term]
    best: bool = False  # maximise over paths, in place of summing
    ahead: Stages | None = None
    back: Stages | None = None
    sums: bool = False  # whether the stages add up statistics
    weights: Floats | None = None  # for each sequence
    pipelines: dict[tuple[type[Weight], int, bool], Pipeline] = field(default_factory=dict)
    from_each_state: Question | None = None  # see `guessing`
    for_each_class: list[Question] | None = None  # see `classes`
    moved: dict[int, int] = field(default_factory=dict)  # the true address of each buffer that is only a stand-in

    def about(self, chain: Chain) -> Question:
        """The same question of another chain with the same moves."""
        return replace(self, chain=chain, pipelines={}, from_each_state=None, for_each_class=None)

    @property
    def meets_going_back(self) -> bool:
        """Whether ways back from different places soon agree, given the right way out, though filters never do."""
        return self.back is not None and (self.best or self.chain.is_onward)

    @property
    def can_mirror(self) -> bool:
        """Whether a run in reverse would be of any use."""
        chain = self.chain
        return not self.best and self.ahead is None and chain.can_reverse and chain.form(Scaled, 1) in (DENSE, SPARSE)

    def pipeline(self, kind: type[Weight], width: int, whole: bool) -> Pipeline:
        """All the stages if `whole`, and otherwise just the forward recursion."""
        whole = whole and (self.ahead is not None or self.back is not None)
        if (kind, width, whole) not in self.pipelines:
            chain, states = self.chain, self.chain.states
            ahead = self.ahead(kind, width) if whole and self.ahead else []
            back = self.back(kind, width) if whole and self.back else []
            back += chain.counting_steps(kind, width) if whole and self.sums else []
            densities, shifted = density_steps(self.terms, states, kind, chain.emits_as)
            keeps_gain = bool(back) and not self.best
            option = KEEP_FILTERED * whole + SHIFTED * shifted
            kernel, varying = stage_kernel(forward.forward, kind, width), chain.varying_steps(kind)
            moves = chain.moves(kind, width)
            work = pruning.work_rows(states) if moves.shortcut else moves.along and bands.WORK_ROWS
            recursion = Step(kernel, DENSITY_TILE, states, moves, option=option, work=work)
            self.pipelines[kind, width, whole] = Pipeline(
                states,
                width,
                [*chain.reading_steps(), *varying, *densities, recursion, *ahead],
                [*varying, *back] if back else [],
                planes=kind.planes,
                keeps_density=keeps_gain,
                first_sums=2 * chain.log_start.size * (whole and self.sums),
            )
        pipeline = self.pipelines[kind, width, whole]
        if self.moved:
            pipeline.aim(self.moved)
        return pipeline


@dataclass(slots=True)
class Batch:
    """The statistics that one task added up. Those of moves that came in waves are in `digests`, and not `totals`."""

    kind: type[Weight]
    width: int
    totals: Floats
    digests: Sequence[Any] = ()


class Runner:
    """Pieces, the seams between them, and the outcome of each piece's latest run."""

    def __init__(self, question: Question, pieces: Integers, seam_count: int) -> None:
        chain = question.chain
        self.question = question
        self.pieces = pieces
        self.seams = np.empty((seam_count, 2, PARTS, chain.states))
        self.seams.fill(np.nan)
        self.outcomes = np.empty((len(pieces), OUTCOME_FIELDS))
        self.alarms = words([0] * OUTCOME_FIELDS)  # while one is off, the outcomes need not be searched
        self.batches: list[Batch | None] = []
        self.batch_of = np.full(len(pieces), -1) if question.sums else _NONE
        self.launches = 0
        self.launch: Launch | None = None  # the latest
        self._wide: Booleans | None = None
        starts = chain.starts(question.best)
        self.fields = {
            "pieces": address(pieces),
            "outcomes": address(self.outcomes),
            "alarms": address(self.alarms),
            "seams": address(self.seams),
            "starts": address(starts),
            "start_count": len(starts) - 1,
        }
        self._ending = None if chain.ending is None else chain.ends(question.best)
        for name, buffer in (
            ("weights", question.weights),
            ("start_of", chain.start_of),
            ("owners", chain.owners),
            ("ending", self._ending),
        ):
            if buffer is not None:
                self.fields[name] = address(buffer)

    def run(self, which: Integers, *, whole: bool = True) -> None:
        """Run these pieces. Any on which the guard trips runs again in wide arithmetic, now and from then on."""
        if self.question.best:
            return self._launch(which, Best, whole)
        scaled = which if self._wide is None else which[~self._wide[which]]
        self._launch(scaled, Scaled, whole)
        if self.alarms[LOST] and len(lost := scaled[self.outcomes[scaled, LOST] > 0]):
            self.widen(lost)
            if self.question.sums and whole:
                self.batch_of[lost] = -1  # a lost lane adds nothing to its task's totals
        if self._wide is not None:
            self._launch(which[self._wide[which]], Wide, whole)

    def relay(self, sequences: list[Integers], *, whole: bool, wide: bool = False) -> None:
        """Run each sequence's pieces in order, each from the one before, on the way out only.

        They go in legs, between which a Ctrl-C can come. If the guard trips, the whole leg becomes wide.
        """
        costs = (self.pieces[:, STOP] - self.pieces[:, START]) * self.question.chain.step_cost
        turns = [min(int(costs[own].sum() / _LEG) + 1, len(own)) for own in sequences]
        for turn in range(max(turns)):
            legs = [
                own[len(own) * turn // n : len(own) * (turn + 1) // n]
                for own, n in zip(sequences, turns, strict=True)
                if turn < n
            ]
            self._launch_legs(legs, Best if self.question.best else Wide if wide else Scaled, whole)
            tripped = [
                (leg, lost) for leg in legs if self.alarms[LOST] and (lost := self.outcomes[leg, LOST] > 0).any()
            ]
            if tripped:
                self._launch_legs([leg[lost.argmax() :] for leg, lost in tripped], Wide, whole)
            for leg, _ in tripped:
                self.widen(leg)

    def _launch_legs(self, legs: list[Integers], kind: type[Weight], whole: bool) -> None:
        question, bounds = self.question, list(accumulate(map(len, legs), initial=0))
        fields = self.fields | {"relays": 1}
        if self.pieces[-1, REVERSED]:
            fields["moves_back"] = address(question.chain.moves(kind, 1, back=True))
        self._start(Launch(question.pipeline(kind, 1, whole), fields, np.concatenate(legs), bounds, 1))

    def _start(self, launch: Launch) -> list[Floats]:
        self.launches, self.launch = self.launches + 1, launch
        return launch.run()

    def widen(self, which: Integers) -> None:
        """Run these pieces in wide arithmetic from now on."""
        self._wide = np.zeros(len(self.pieces), bool) if self._wide is None else self._wide
        self._wide[which] = True

    def is_wide(self, which: Integers) -> Booleans:
        return np.zeros(len(which), bool) if self._wide is None else self._wide[which]

    def forget(self, which: Integers) -> None:
        """Drop every task's totals that these pieces are part of, since they are about to change."""
        if self.question.sums:
            spoilt = np.unique(self.batch_of[which])
            for batch in spoilt[spoilt >= 0]:
                self.batches[batch] = None
            if spoilt.max(initial=-1) >= 0:
                self.batch_of[np.isin(self.batch_of, spoilt)] = -1

    def _launch(self, which: Integers, kind: type[Weight], whole: bool) -> None:
        if not len(which):
            return
        question, lengths = self.question, np.empty(len(which) + 2, np.int64)
        measure_pieces(self.fields["pieces"], address(which), len(which), address(lengths))
        longest, total = lengths[-2:].tolist()
        if uneven := total < 0.9 * longest * len(which):
            which = which[np.argsort(-lengths[:-2])]
        # A step of all lanes costs about three of a lone sequence, and more once that fills its vectors with states.
        dense = question.chain.form(kind, 1) in (DENSE, PICKED)
        width = LANES if total >= min(3 + dense * question.chain.states / 24, 0.75 * LANES) * longest else 1
        if question.chain.in_waves:
            return self._launch_waves(which, kind, width, whole)
        pipeline = question.pipeline(kind, width, whole)
        effort = (2.5 if whole and question.back else 1) * (6 if kind is Wide else 1) * (6 if width == 1 else 1)
        bounds = pipeline.share_out(len(which), total * question.chain.step_cost * effort)
        if uneven:  # neighbours share cache lines, so they go to the same task unless that leaves the shares unequal
            turns = np.arange(len(which)) // width % (len(bounds) - 1)
            which, bounds = which[np.argsort(turns, kind="stable")], words((0, *np.cumsum(np.bincount(turns))))
        totals = self._start(Launch(pipeline, self.fields, which, bounds, longest))
        if question.sums and whole:
            for task, (start, stop) in enumerate(pairwise(bounds), len(self.batches)):
                self.batch_of[which[start:stop]] = task
            self.batches += [Batch(kind, width, sums) for sums in totals]

    def _launch_waves(self, which: Integers, kind: type[Weight], width: int, whole: bool) -> None:
        """Make the moves for a few groups of pieces, run those, and boil their counts down before the next."""
        question, pieces, chain = self.question, self.pieces[which], self.question.chain
        firsts, stops = pieces[:, START] - pieces[:, LEAD], pieces[:, STOP] + pieces[:, TRAIL]
        groups = np.arange(0, len(which), width)
        ends = np.cumsum(np.add.reduceat(stops - firsts, groups)) // chain.stretch()
        waves = np.split(np.arange(len(which)), groups[np.flatnonzero(np.diff(ends)) + 1])
        tasks, sums = min(len(waves), 8), question.sums and whole

        def task(index: int) -> Batch:
            others, digests, codes = np.zeros(1), [], np.empty(stops.max(), np.int64)
            for wave in waves[index::tasks]:
                own = question.about(chain.over(spans(firsts[wave], stops[wave]), codes))
                pipeline = own.pipeline(kind, width, whole)
                totals = Launch(
                    pipeline, self.fields, which[wave], (0, len(wave)), int((stops - firsts)[wave].max())
                ).run()
                if sums:
                    digests.append(own.chain.counted(kind, width, pipeline.last_sums(totals[0])))
                    others = others + pipeline.earlier_sums(totals[0])
            return Batch(kind, width, others, digests)

        batches = run_tasks(task, tasks)
        if sums:
            for number, wave in enumerate(waves):
                self.batch_of[which[wave]] = len(self.batches) + number % tasks
            self.batches += batches
