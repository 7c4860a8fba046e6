"""Find the best hills: race many starts, drop the poor ones early, and vary the leaders."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from markova.inference.smoothing import smoothed
from markova.learning import starts
from markova.learning.checkpoints import Finalist
from markova.learning.chunked import Data
from markova.learning.design import Design, Models
from markova.learning.evaluation import evaluate, posed
from markova.learning.field import Field, standings, suspect
from markova.learning.flat import can_flatten
from markova.learning.leaps import Leaps
from markova.learning.ordering import in_order
from markova.learning.polish import Climb, Stopping
from markova.learning.setup import Setup
from markova.learning.training import Training
from markova.learning.updates import update
from markova.transitions.long_run import is_irreducible

_SIDE_BY_SIDE = 2**19  # entries of the table of densities, when the lanes hold different models
_RACED_ROWS = 16_000  # of data that has over four times as many
_MOST_LEAPS = 200
_FINALISTS = 4


class _Pace(NamedTuple):
    """The steps of the first heat, of which so many are plain updates; and one in how many models goes on from each."""

    steps: int
    plain: int
    thinning: int


_UPDATES, _FEW_STATES, _MANY_STATES = _Pace(12, 12, 3), _Pace(4, 2, 4), _Pace(8, 5, 3)


def _excerpt(design: Design, training: Data, wanted: int, rng: np.random.Generator) -> tuple[Design, Training]:
    """Enough of a large data set to tell good starts from bad: whole sequences, or stretches if the chain allows."""
    small = training.rows <= 4 * wanted
    if isinstance(training, Training) and (small or training.labels is not None):
        return design, training
    if small:
        return design, training.of_sequences(np.arange(len(training.lengths)))
    template = design.template
    if training.lengths.max() > wanted // 16 and template.ending is None and is_irreducible(template.matrix):
        firsts = np.arange(32) * (training.rows // 32) + rng.integers(training.rows // 32 - wanted // 32, size=32)
        ends = training.offsets[np.searchsorted(training.offsets, firsts, "right")]
        anywhere = replace(design, template=replace(template, start=None, moves_first=False), held_start=None)
        anywhere = design if template.opening else anywhere
        return anywhere, training.stretches(firsts, np.minimum(firsts + wanted // 32, ends))
    order = rng.permutation(len(training.lengths))
    return design, training.of_sequences(
        np.sort(order[: np.searchsorted(np.cumsum(training.lengths[order]), wanted) + 1])
    )


class Race:
    """`report` hears of each model that finishes a heat, and of the share of the work that is done."""

    def __init__(
        self, setup: Setup, tolerance: float, rng: np.random.Generator, report: Callable[[Field, float], None]
    ) -> None:
        self._setup, self._rng, self._report = setup, rng, report
        self._tolerance = tolerance
        self._design, self._training = _excerpt(
            replace(setup.design, rough=bool(setup.design.template.structures)),
            setup.training,
            _RACED_ROWS * max(1, setup.design.states // 3),
            rng,
        )
        self._done, self._leaps = 0.0, can_flatten(self._design, self._training.samples)
        self._pace = _UPDATES if not self._leaps else _FEW_STATES if setup.design.states < 4 else _MANY_STATES

    def _batches(self, copies: int, training: Data) -> list[int]:
        """How many models to run at once. On more than a few thousand rows, one fills the lanes by itself."""
        design = self._design
        alone = training.rows > 3000 or design.states > 12 or not all(f.parameters() for f in design.first.families)
        alone |= not isinstance(training, Training)
        size = (
            1
            if alone
            else max(2, _SIDE_BY_SIDE // (training.rows * design.states ** (design.template.emissions.history + 1)))
        )
        return [len(part) for part in np.array_split(range(copies), -(-copies // size))]

    def _climbed(self, design: Design, training: Data, models: Models, steps: int, *, fresh: bool) -> Field:
        now = evaluate(design, models, training)
        if self._leaps and isinstance(training, Training):
            leaps = Leaps(design, now, plain=self._pace.plain if fresh else 1)
            for _ in range(steps):
                if not (leaps.promise > 1e-4).any():
                    break
                leaps.advance(design, training)
            return Field.of(design, leaps.models(), leaps.objective, leaps.visits)
        for _ in range(steps):
            before, now = now, evaluate(design, update(design, now, exact=False), training)
            with np.errstate(invalid="ignore"):
                if not (np.abs(now.objective - before.objective) > 1e-4).any():
                    break
        return Field.of(design, now.models, now.objective, now.visits)

    def _advance(self, models: Models, steps: int, design: Design, training: Data, *, fresh: bool = False) -> Field:
        fields, ends = [], np.cumsum(self._batches(models.copies, training))
        for copies in np.split(np.arange(models.copies), ends[:-1]):
            fields.append(self._climbed(design, training, models.take(copies), steps, fresh=fresh))
            self._done += (0.9 - self._done) * 0.12 * len(copies) / models.copies
            self._report(fields[-1], self._done)
        return Field.join(fields)

    def _heats(self, models: Models, *, settles: bool = False) -> Field:
        """If it `settles`, the last heat goes on to the top."""
        steps, fresh = self._pace.steps, True
        while True:
            if settles and models.copies <= 12 and not fresh:
                return self._settled(models)
            field = self._advance(models, steps, self._design, self._training, fresh=fresh)
            if models.copies <= 8 and not settles:
                return field
            models, steps, fresh = self._thinned(field), steps * 3 // 2, False

    def _thinned(self, field: Field) -> Models:
        return field.leaders(field.models.copies // self._pace.thinning + 1, 1e-3).models

    def _settled(self, models: Models) -> Field:
        """Climb until the leader is at its top, and the rest are near theirs or far behind. Suspects go apart."""
        design, training = self._design, self._training
        leaps = Leaps(design, evaluate(design, self._softened(models), training), plain=1)
        done: list[Field] = []
        for step in range(_MOST_LEAPS + 1):
            doubts, objective = suspect(design, leaps.latest, leaps.visits), leaps.objective
            rivals = np.where(doubts == doubts[:, None], objective, -np.inf)
            best, place = rivals.max(axis=1), (rivals > objective[:, None]).sum(axis=1)
            going = ~leaps.is_done(best, self._tolerance, step) & (step < _MOST_LEAPS)
            going &= (step < self._pace.steps * 3 // 2) | (place < _FINALISTS)
            staying = going | (place == 0)
            if 2 * np.count_nonzero(staying) <= len(staying) or not going.any():
                done.append(Field.of(design, leaps.models(), objective, leaps.visits))
                if not going.any():
                    break
                leaps = leaps.take(np.flatnonzero(staying))
            leaps.advance(design, training)
        return Field.join(done)

    def _softened(self, models: Models) -> Models:
        return starts.softened(self._setup.design, models, min(1e-4, 0.1 / self._setup.training.rows))

    def _varied(self, field: Field, copies: int) -> Field:
        """Race variations on the leading models until a round finds no better; or several, where rounds are cheap."""
        design, training = self._design, self._training
        size = training.rows * design.states
        masked = design.is_masked  # its states cannot trade places by themselves
        # Few steps for many parameters make many narrow optima, and also make a round cheap.
        patience = 4 if size < 1000 and design.states > 3 else 2 if size < (50_000 if masked else 5000) else 1
        idle = 0
        for _ in range(max(design.states, patience + 3)):
            leaders, varied = field.leaders(3 + 2 * idle, 0.1), []
            parents = np.flatnonzero((leaders.objective > -np.inf) & (leaders.suspect == leaders.suspect[0]))
            if idle == patience or not len(parents):
                break
            for parent in parents.tolist():
                weights = smoothed(posed(design, leaders.models.take([parent]), training))
                batches = self._batches(copies // (2 * len(parents) - 2 if parent else 2) + 1, training)
                varied.append(starts.variations(design, training, weights, batches, self._rng))
            field = Field.join([field, self._heats(Models.join(varied))])
            idle = idle + 1 if field.leaders(1, 0.0).objective[0] < leaders.objective[0] + 0.05 else 0
        return field

    def _default_starts(self) -> int:
        states, rows = self._design.states, self._training.rows
        plenty = 256 if states > 2 else 40 if self._leaps else 48
        template = self._design.template  # a structure makes each row cost several
        rows *= states**template.emissions.history * (8 if template.is_timed and template.covariates else 1)
        rows *= 3 if template.durations or (states == 2 and template.driver and not template.is_timed) else 1
        return max(min(plenty, 250_000 // (rows * states)), min(8 * states, 40), 1) if states > 1 else 1

    def run(self, restarts: int | None) -> list[Finalist]:
        setup, whole, rng = self._setup, self._setup.training, self._rng
        copies = restarts or self._default_starts()
        kept = () if setup.families_given else setup.given  # with every value given, only the first start can keep them
        design, first = self._design, self._training
        if design.template.driver and not setup.given:  # its rows cost ten times as much
            design, first = _excerpt(design, first, 500 * design.states, rng)
        models = starts.fresh_starts(design, first, kept, self._batches(copies, first), rng)
        if first is not self._training:
            field = self._advance(models, self._pace.steps, design, first, fresh=True)
            field = self._advance(self._thinned(field), 2 * self._pace.steps, design, first)
            models = self._for_more_data(field.leaders(field.models.copies, 0.05).models)  # one from each hill
        models = Models.join([setup.design.first, models]) if setup.families_given else models
        varies = restarts is None and self._design.states > 2 and not setup.given
        settles = self._leaps and self._training is whole and len(self._batches(4, whole)) == 1
        field = self._heats(models, settles=settles and not varies)
        if varies:
            field = self._varied(field, copies // 2)
            field = self._settled(field.leaders(_FINALISTS, 0.02).models) if settles else field
        field = field.leaders(1 if settles else _FINALISTS, 0.02)
        if settles and setup.interchangeable and not setup.design.template.structures:
            field = replace(field, models=in_order(setup.design, field.models))
        if self._training is not whole:
            field = self._on_all_the_data(field)
        models = field.models if settles else self._softened(field.models)
        return [
            Finalist(models.take([copy]), standing, settled=settles)
            for copy, standing in enumerate(standings(field, whole.observed_steps))
        ]

    def _on_all_the_data(self, field: Field) -> Field:
        """Finalists that are climbing one hill meet at its top on a larger excerpt, so that only one need go on."""
        design, whole = self._setup.design, self._setup.training
        if (wanted := min(whole.rows // 6, 12 * self._training.rows)) > self._training.rows:
            own, more = _excerpt(design, whole, wanted, self._rng)
            firsts = (
                evaluate(own, self._for_more_data(field.models.take([n])), more) for n in range(field.models.copies)
            )
            tops = [Climb(own, more, Stopping("auto", 300, 1e-4, patience=3), first).run().top for first in firsts]
            field = Field.join([Field.of(own, top.models, top.objective, top.visits) for top in tops]).leaders(
                _FINALISTS, 0.1
            )
        return self._advance(self._for_more_data(field.models), 3, design, whole).leaders(_FINALISTS, 0.02)

    def _for_more_data(self, models: Models) -> Models:
        """What an excerpt never showed must not be impossible."""
        design = self._setup.design
        return starts.softened(design, replace(models, start=design.first.start.repeat(models.copies, axis=0)), 1e-4)
