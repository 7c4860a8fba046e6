"""Varied starts from the data. Each is a rough guess at every step's state, from which the families are estimated."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from markova.arrays import Array, Floats, Integers, ratio
from markova.emissions.categorical import members_of
from markova.emissions.sample import Sample, Symbols
from markova.learning import structures
from markova.learning.design import Design, Models
from markova.learning.training import Training
from markova.learning.updates import kept_wide, shared_out
from markova.parameters.domains import Rates, Simplex
from markova.transitions.long_run import closed_classes
from markova.transitions.matrix import Matrix

_TRUST_IN_LABELS = 20.0  # how many guessed steps a labelled one is worth


def _one_of(rng: np.random.Generator, *values: float) -> float:
    return values[int(rng.random() * len(values))]


def _stepwise(design: Design) -> Matrix:
    """The moves from one step to the next. With durations, staying is among them."""
    matrix = design.template.matrix
    return Matrix.from_dense(matrix.dense + np.eye(matrix.size)) if design.template.durations else matrix


def _standardised(sample: Sample) -> Floats:
    """Each feature by its rank, and as it is with outliers pulled in. Neither depends on the units."""
    columns = []
    for x in sample.values.reshape(len(sample.values), -1).T.astype(float):
        seen = np.sort(x[np.isfinite(x)])
        if len(seen) and seen[0] < seen[-1]:
            rank = (np.searchsorted(seen, x) + np.searchsorted(seen, x, "right")) / len(seen) - 1
            centred = x - seen[len(seen) // 2]
            typical = np.quantile(np.abs(centred[np.isfinite(x) & (centred != 0)]), 0.8)
            columns.append(np.where(x == x, [1.7 * rank, np.clip(centred / typical, -6, 6)], 0.0))
    return np.stack(columns, axis=2) if columns else np.zeros((2, len(sample.values), 0))


def _smoothed(features: Floats, window: int) -> Floats:
    running = np.vstack([np.zeros(features.shape[1]), np.cumsum(features, axis=0)])
    steps = np.arange(len(features))
    low, high = np.maximum(steps - window // 2, 0), np.minimum(steps + (window + 1) // 2, len(features))
    return (running[high] - running[low]) / (high - low)[:, None]


def _clustered(features: Floats, states: int, rng: np.random.Generator) -> Integers:
    """The nearest of some random rows, which are chosen to be far apart about half the time."""
    nearest, distance = np.zeros(len(features), np.int64), np.full(len(features), np.inf)
    power, chances = _one_of(rng, 0.0, 0.5, 1.0), np.ones(len(features))
    for state in rng.permutation(states):
        running = np.cumsum(chances)
        centre = features[min(int(np.searchsorted(running, rng.random() * running[-1])), len(features) - 1)]
        apart = np.square(features - centre).sum(axis=1)
        nearest[apart < distance] = state
        distance = np.minimum(apart, distance)
        chances = np.where(distance > 0, distance**power, 1e-12)
    return nearest


def _sliced(score: Floats, states: int, rng: np.random.Generator) -> Integers:
    shares = np.cumsum(rng.dirichlet(np.full(states, _one_of(rng, 1.0, 8.0))))[:-1]
    return np.searchsorted(np.sort(score)[np.minimum(shares * len(score), len(score) - 1).astype(int)], score)


def quick_guess(numbers: Floats, symbols: list[Sample], states: int, number: int, rng: np.random.Generator) -> Array:
    """For very many rows of standardised `numbers`. The first four go by level or spread, smoothed or not."""
    direction: Any = rng.standard_normal(numbers.shape[1]) if number > 1 else np.ones(numbers.shape[1])
    level, spread = (
        numbers @ (direction / (np.linalg.norm(direction) or 1.0)),
        np.abs(numbers) @ np.ones(len(direction)),
    )
    for sample in symbols:
        level += rng.standard_normal(len(sample.points) + 1)[sample.values]
    usual = number < 4
    angle = np.pi / 2 * (number % 2) if usual else rng.uniform(0, np.pi)
    score = np.cos(angle) * level + 1.7 * np.sin(angle) * spread if numbers.shape[1] else level
    if window := (0, 15, 7, 0)[number] if usual else int(_one_of(rng, 0, 3, 9, 30)):
        score = np.convolve(score, np.ones(window))[window // 2 :][: len(score)]
    restless = not usual and number % 4 == 0  # two states take turns within one group
    groups = states - restless
    shares = np.full(groups, 1 / groups) if number < 3 else np.sort(rng.dirichlet(np.full(groups, 2.0)))[::-1]
    guess: Array = np.zeros(len(score), np.uint8 if states < 255 else np.int64)
    for cut in np.quantile(score[:: len(score) // 2000 + 1], np.cumsum(shares)[:-1]):
        guess += score > cut
    if restless:
        guess[::2][guess[::2] == number // 4 % groups] = groups
    return guess


class Guesser:
    """Splits the steps by level, by spread, by either over a window of time, or by time alone."""

    def __init__(self, design: Design, training: Training, rng: np.random.Generator) -> None:
        self._design, self._training, self._rng = design, training, rng
        self._numbers = np.concatenate(
            [
                np.zeros((2, training.rows, 0)),
                *(
                    _standardised(f.features(s))
                    for f, s in zip(design.first.families, training.samples, strict=True)
                    if not isinstance(s, Symbols)
                ),
            ],
            axis=2,
        )
        lengths = np.repeat(training.lengths, training.lengths)
        self._progress = (np.arange(training.rows) - np.repeat(training.offsets[:-1], training.lengths) + 0.5) / lengths
        matrix = design.template.matrix
        self._ordered = design.is_masked
        classes = closed_classes(matrix)  # if there are several, each sequence stays in one
        apart = classes.min() == 0 < classes.max() and len(training.lengths) > 1
        self._classes = members_of(classes, int(classes.max()) + 1) if apart else []
        self.onward = not apart and bool((matrix.target >= matrix.source).all())

    def _features(self, *, smooth: bool = True) -> Floats:
        rng = self._rng
        numbers = self._numbers[rng.integers(2)]
        parts = (
            [numbers, np.abs(numbers) * 1.7]
            if rng.random() < 0.3
            else [np.abs(numbers) if rng.random() < 0.2 else numbers]
        )
        for sample in self._training.samples:
            if isinstance(sample, Symbols):
                parts.append(rng.standard_normal((len(sample.points) + 1, 3))[sample.values] / 1.7)
        features = np.hstack([*parts, np.zeros((self._training.rows, 1))])
        features = features * rng.gamma(_one_of(rng, 0.5, 4.0), size=features.shape[1])
        if features.shape[1] > 9:
            features = features @ rng.standard_normal((features.shape[1], 8))
        if smooth and rng.random() < 0.5:
            longest = max(3, int(self._training.lengths.max()) // (2 * self._design.states))
            features = _smoothed(features, int(np.exp(rng.uniform(np.log(2), np.log(longest)))))
        return features

    def _by_sequence(self) -> Integers:
        """Sort the sequences into the chain's classes, by their levels and their persistence; then split each class."""
        features, rng, lengths = self._features(smooth=False), self._rng, self._training.lengths
        both = np.hstack([features, features * np.roll(features, 1, axis=0) * rng.gamma(1.0)])
        means = np.add.reduceat(both, self._training.offsets[:-1][lengths > 0]) / lengths[lengths > 0, None]
        classes, guess = (
            np.repeat(_clustered(means, len(self._classes), rng), lengths[lengths > 0]),
            np.empty(len(both), np.int64),
        )
        for states, rows in zip(self._classes, members_of(classes, len(self._classes)), strict=True):
            guess[rows] = states[_clustered(features[rows], len(states), rng)] if len(rows) else 0
        return guess

    def guess(self) -> Integers:
        if self._classes:
            return self._by_sequence()
        rng, states, kind = self._rng, self._design.states, self._rng.random()
        if kind < (0.6 if self.onward else 0.1):
            if self.onward:
                return _sliced(self._progress, states, rng)
            pieces = states * int(rng.integers(1, 4))
            return rng.permutation(pieces)[_sliced(self._progress, pieces, rng)] % states
        features = self._features()
        if rng.random() < 0.6:
            guess = _clustered(features, states, rng)
        else:
            guess = _sliced(features @ rng.standard_normal(features.shape[1]), states, rng)
        if self.onward:  # number the states as they come in time
            when = np.bincount(guess, self._progress, states) / np.maximum(np.bincount(guess, minlength=states), 1)
            return np.argsort(np.argsort(when))[guess]
        return guess if self._ordered and rng.random() < 0.7 else rng.permutation(states)[guess]

    def patch(self) -> Integers:
        """A few steps that are alike, or many: the nearest to a random one."""
        features, rng = self._features(), self._rng
        size = int(np.exp(rng.uniform(np.log(3), np.log(max(4, len(features) / self._design.states)))))
        apart = np.square(features - features[rng.integers(len(features))]).sum(axis=1)
        return np.argsort(apart + 1e-9 * rng.random(len(apart)))[:size]

    def move_boundaries(self, guess: Integers) -> None:
        """In a chain that never goes back: join neighbouring states once or twice, and cut where the fit is poor."""
        rng, states = self._rng, self._design.states
        reach = int(np.exp(rng.uniform(0, np.log(max(2, self._training.lengths.max() / states)))))
        features = self._features(smooth=False)
        means = np.array([np.bincount(guess, column, states) for column in features.T]).T
        misfit = _smoothed(features - ratio(means, np.bincount(guess, minlength=states)[:, None])[guess], 2 * reach)
        middle = int((np.square(misfit).sum(axis=1) * rng.random(len(guess)) ** _one_of(rng, 0.2, 50)).argmax())
        cuts = (
            [middle]
            if states < 3 or rng.random() < 0.4
            else [max(middle - reach, 0), min(middle + reach, len(guess) - 1)]
        )
        for left in range(states, states - len(cuts), -1):
            sizes = np.bincount(guess, minlength=left) + 1.0
            odds = np.minimum(sizes[1:], sizes[:-1]) ** -0.5  # a small state is the likeliest to be spare
            guess[guess > rng.choice(left - 1, p=odds / odds.sum())] -= 1
        for row in cuts:
            guess[(guess > guess[row]) | ((guess == guess[row]) & (self._progress >= self._progress[row]))] += 1

    def weights(self, guesses: Integers) -> Floats:
        """Weights as (rows, copies * states). Every state sees a little of all the data, so none starts empty."""
        training, states = self._training, self._design.states
        members = guesses.T[:, :, None] == np.arange(states)
        doubt = self._rng.choice([0.002, 0.02, 0.2], len(guesses))[:, None]
        weights = members + doubt * (members.sum(axis=0) + 1) / training.rows
        if training.labels is not None:
            known = training.labels < states
            weights[known] = _TRUST_IN_LABELS * (training.labels[known, None, None] == np.arange(states)) + 1e-3
        return weights.reshape(training.rows, -1)

    def moves(self, guesses: Integers, *, shuffled: int = 0) -> Floats:
        """Counts for each copy's moves: its guess's own, sticky ones, or random ones, as the first `shuffled` get."""
        design, rng, states = self._design, self._rng, self._design.states
        matrix = _stepwise(design)
        counts = np.ones((len(guesses), len(matrix.values) + states * (design.template.stop is not None)))
        for copy, (row, guess) in enumerate(zip(counts[:, : len(matrix.values)], guesses, strict=True)):
            kind = 1.0 if copy < shuffled else rng.random()
            if kind < 0.5 and states <= 1000:
                made = np.bincount(guess[:-1] * states + guess[1:], minlength=states**2)
                row[:] = made[matrix.source * states + matrix.target] + _one_of(rng, 0.5, 0.02 * len(guess) / states**2)
            elif kind < 0.7:
                row[matrix.source == matrix.target] = states * np.exp(rng.uniform(0, 3))
            else:
                row[:] = rng.gamma(_one_of(rng, 0.2, 0.7), size=len(row)) + 0.005
        return counts


def from_weights(
    design: Design, training: Training, weights: Floats, counts: Floats, given: Iterable[str], rng: np.random.Generator
) -> Models:
    """Models that suit these weights and counts of moves, but for the parameters in `given`."""
    copies, given = len(counts), set(given)
    models = design.first.take([0] * copies)
    families = []
    for f, (prefix, _) in enumerate(design.template.emissions.prefixed()):
        family = models.families[f]
        kept = {name: values for name, values in family.parameters().items() if prefix + name in given}
        families.append(
            family.started(training.samples[f], weights, design.rules_for(f, copies), rng).with_parameters(kept)
        )
    moves, template, parts = models.moves, design.template, {}
    if template.structures:
        dense = _stepwise(design).spread(counts)
        fresh = structures.started(
            template, training, dense / dense.sum(axis=2, keepdims=True), design.structure_rules, rng
        )
        parts = structures.with_given(fresh, template.structures, given, copies)
        counts = dense[:, template.matrix.source, template.matrix.target]
    if "transition" not in given:
        moves = shared_out(counts * (moves > 0), design.move_groups, design.states, moves, design.held_moves)
    return kept_wide(design, replace(models, moves=moves, families=tuple(families), structures=parts))


def fresh_starts(
    design: Design, training: Training, given: Iterable[str], batches: list[int], rng: np.random.Generator
) -> Models:
    guesser, made = Guesser(design, training, rng), []
    for copies in batches:
        guesses = np.array([guesser.guess() for _ in range(copies)])
        made.append(from_weights(design, training, guesser.weights(guesses), guesser.moves(guesses), given, rng))
    return Models.join(made)


def variations(
    design: Design, training: Training, smoothed: Floats, batches: list[int], rng: np.random.Generator
) -> Models:
    """Starts near a good model: one state hands its steps to the others and takes new ones, or the moves change."""
    guesser, states, made = Guesser(design, training, rng), design.states, []
    for copies in batches:
        guesses, shuffled = np.tile(smoothed.argmax(axis=1), (copies, 1)), rng.binomial(copies, 0.3)
        for guess in guesses[shuffled // 2 :]:
            if guesser.onward:
                guesser.move_boundaries(guess)
                continue
            freed, split = rng.choice(states, 2, replace=False)
            guess[:] = (smoothed - 2 * (np.arange(states) == freed)).argmax(axis=1)
            if rng.random() < 0.5:
                guess[smoothed.argmax(axis=1) == freed] = rng.choice(np.delete(np.arange(states), freed))
            if rng.random() < 0.4 or not (within := guess == split).any():
                guess[guesser.patch()] = freed
            else:
                other = guesser.guess()
                guess[within & (other == rng.choice(other[within]))] = freed
        counts = guesser.moves(guesses, shuffled=shuffled)
        made.append(from_weights(design, training, guesser.weights(guesses), counts, (), rng))
    return Models.join(made)


def softened(design: Design, models: Models, share: float) -> Models:
    """Mix a little of the template into every probability. EM can hardly revive one that it has all but zeroed."""
    first = design.first.take([0] * models.copies)

    def mixed(values: Floats, template: Floats) -> Floats:
        return values + share * (template - values)

    def softer(part: Any, base: Any) -> Any:
        own = part.parameters().items()
        return part.with_parameters(
            {n: mixed(v, base.parameters()[n]) for n, v in own if isinstance(part.domains[n], Simplex | Rates)}
        )

    families = tuple(map(softer, models.families, first.families, strict=True))
    parts = {name: softer(part, first.structures[name]) for name, part in models.structures.items()}
    start = models.start + max(share, 0.05) * (first.start - models.start)
    return Models(mixed(models.moves, first.moves), start, families, models.levels, parts)
