"""One pass over the data: cut it, run the pieces side by side, check every seam, and mend those that fail."""

import numpy as np

from markova.arrays import Booleans, Floats, Integers
from markova.data.sequences import Sequences
from markova.inference import classes, guessing
from markova.inference.cutting import FEW, Plan, cut, plan
from markova.inference.mending import TOLERANCE, gaps, mend
from markova.inference.mirroring import from_both_ends
from markova.inference.problem import Stretch
from markova.inference.runner import Question, Runner
from markova.kernels.pieces import add_up_logs
from markova.kernels.records import AFTER, BEFORE, DEAD, LEAD, LOG, LOST, REFUSED, START, STOP, TRAIL, address

_PATHS_MEET = 200  # steps, at most, as a rule
_NUMBERS = np.arange(4096)  # made once, so that every core has them in its cache


class Pass(Runner):
    """A question, answered for every sequence, or for one stretch of one."""

    def __init__(self, question: Question, offsets: Integers, planned: Plan, stretch: Stretch | None = None) -> None:
        pieces, count = cut(offsets, planned, question.chain.period)
        super().__init__(question, pieces, count + 2 * (stretch is not None))
        self._sequences, self._inner = len(offsets) - 1, self.seams[:count]
        in_order = None if planned.overlap or not count else (pieces[:, BEFORE] >= 0, pieces[:, AFTER] >= 0)
        if stretch is not None:
            self._join(stretch)
        if in_order:
            self._run_in_order(*in_order, question.can_mirror and stretch is None)
        else:
            self._run_at_once(2 * len(pieces))
        self.is_routine = not (in_order or planned.tried or any(self.alarms)) and self.launches == 1
        if stretch is not None:
            stretch.seams, stretch.is_impossible = self.seams[count:].copy(), self.first_dead_row() is not None

    def again(self) -> bool:
        """If it `is_routine`: run on other data of the same lengths. Say whether that is all a new pass would do."""
        question, seams = self.question, self._inner
        assert self.launch is not None
        self.launch.pipeline.aim(question.moved)
        self.launch.run()
        ways = (False, True)[: len(seams) and 1 + (question.back is not None)]
        return not any(self.alarms) and all(gaps(seams, best=question.best, back=way)[1] <= TOLERANCE for way in ways)

    def _join(self, stretch: Stretch) -> None:
        """Give the first and last pieces the seams that lead to other stretches."""
        count = len(self._inner)
        self.seams[count:] = np.nan if stretch.seams is None else stretch.seams
        if not stretch.opens:
            self.pieces[0, [BEFORE, LEAD]] = count, stretch.lead
        if stretch.spare:
            self.pieces[-1, [AFTER, TRAIL]] = count + 1, stretch.trail

    def _run_at_once(self, hope: int) -> None:
        self.run(_NUMBERS[:count] if (count := len(self.pieces)) <= len(_NUMBERS) else np.arange(count))
        if len(self._inner):
            self._go_back(self._mend(back=False, hope=hope), hope)

    def _run_in_order(self, before: Booleans, after: Booleans, mirrors: bool) -> None:
        """For a chain that does not forget. `before` and `after` say which pieces have a neighbour there."""
        pieces, question, chain = self.pieces, self.question, self.question.chain
        firsts, joined = np.flatnonzero(~before & after), np.flatnonzero(before | after)
        lengths = pieces[before & ~after, STOP] - pieces[firsts, START]
        relays = np.split(joined, joined.searchsorted(firsts[1:])) if lengths.sum() <= FEW * lengths.max() else []
        self.outcomes[:] = 0.0, 0.0, np.inf
        closed, back = len(self._inner) == len(self.seams), question.back is not None
        if relays and mirrors and back and guessing.guess_weights(self, joined):
            return self._run_at_once(0)
        if relays and mirrors and from_both_ends(self, relays):
            return self.run(np.flatnonzero(~before & ~after))
        if question.meets_going_back:
            trails = (pieces[before, STOP] - pieces[before, START]) // 8 + 2
            pieces[after, TRAIL] = np.minimum(trails, _PATHS_MEET) if question.best else trails
            if question.best and closed and guessing.guess_scores(self, pieces[after]):
                self.run(np.arange(len(pieces)))
                guessing.level_scores(self, before)
                return self._go_back(self._mend(back=False, hope=0), 0)
        self.run(np.flatnonzero(~before & ~after))
        if relays and not chain.in_waves:
            self.relay(relays, whole=question.back is None)
        else:
            self.run(firsts, whole=question.back is None)
        self._mend(back=False, hope=0)
        if question.meets_going_back:
            self._go_back(joined, len(joined))
        else:  # the way back can only begin at the ends, and the other pieces wait for their seams
            self._go_back(np.flatnonzero(before & ~after), 0)

    def _go_back(self, which: Integers, hope: int) -> None:
        """Once the seams agree on the way out: run these pieces whole, and make the way back agree too."""
        if self.question.back is not None and self.first_dead_row() is None:
            self.run(which)
            self._mend(back=True, hope=hope)
            if self.question.sums and (self.launches != 1 or self.question.chain.in_waves):  # some may be forgotten
                self.run((self.batch_of < 0).nonzero()[0])

    def _mend(self, *, back: bool, hope: int) -> Integers:
        def run(which: Integers) -> None:
            self.forget(which)
            self.run(which, whole=back or self.question.back is None)

        return mend(self.pieces, self._inner, run, best=self.question.best, back=back, hope=hope)

    def first_dead_row(self) -> int | None:
        """The first row at which the data became impossible."""
        row = self.outcomes[:, DEAD].min() if self.alarms[DEAD] else np.inf
        return None if row == np.inf else self.question.chain.row_of(int(row))

    def require_possible(self, sequences: Sequences) -> Pass:
        if (row := self.first_dead_row()) is not None:
            raise sequences.impossible(row)
        return self

    def logs(self) -> Floats:
        """For each sequence, the log of the sum over its paths, or for `best` of the greatest."""
        logs = np.zeros(self._sequences)
        add_up_logs(self.fields["pieces"], self.fields["outcomes"], len(self.pieces), address(logs))
        return logs

    def is_sound(self) -> bool:
        """Whether the data was in range and possible, and `logs` has all its digits."""
        return (
            not (self.alarms[REFUSED] or (self.question.best and self.lost_digits())) and self.first_dead_row() is None
        )

    def lost_digits(self) -> bool:
        """Whether a best path's score trailed so far behind that rounding has built up in it."""
        return bool(self.alarms[LOST] and self.outcomes[:, LOST].any())


def run_pass(question: Question, offsets: Integers, stretch: Stretch | None = None) -> Pass:
    if stretch is not None:
        offsets = np.array([(own := stretch.own(int(offsets[-1]))).start, own.stop])
    planned = plan(question, offsets, question.can_mirror and stretch is None)
    if not (planned.overlap or stretch) and (done := _class_by_class(question, offsets)):
        done.is_routine = False
        return done
    return Pass(question, offsets, planned, stretch)


def _class_by_class(question: Question, offsets: Integers) -> Pass | None:
    """The likelihood is the sum of the classes'. For the way back, one of them must rule the others out."""
    questions = classes.for_each_class(question, offsets)
    if len(questions) < 2:
        return run_pass(questions[0], offsets) if questions else None
    passes = [run_pass(classes.likelihood_only(own), offsets) for own in questions]
    logs = np.concatenate([done.logs() for done in passes])
    *_, second, first = logs.argsort()
    if not np.isfinite(logs[first]) or any(done.alarms[REFUSED] for done in passes):
        return None
    if question.back is None:
        passes[first].outcomes[0, LOG] += np.logaddexp.reduce(logs - logs[first])
        return passes[first]
    return run_pass(questions[first], offsets) if logs[second] < logs[first] - classes.RULED_OUT else None
