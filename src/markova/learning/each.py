"""`fit_each`: one model for each group."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from markova.arrays import Integers, Seed
from markova.data.groups import Groups
from markova.data.keys import Key
from markova.errors import DataError, MarkovaError, format_list
from markova.learning.batch import Batch, Entries
from markova.learning.evaluation import Evaluation
from markova.learning.fitting import MAX_RESTART_COUNT, fit
from markova.learning.flat import can_flatten
from markova.learning.group_options import read_group_options, select_group_options
from markova.learning.ordering import in_order
from markova.learning.polish import Climb, Stopping
from markova.learning.progress import Progress
from markova.learning.request import Request, check_states_are_not_lengths
from markova.learning.result import Fit
from markova.learning.setup import Setup, set_up
from markova.learning.training import in_memory
from markova.validation import make_generator, require_integer

_BATCHED = {field.name for field in fields(Request)} - {"fixed", "final"} | {"max_iterations", "tolerance"}
_FEW_GROUPS = 8  # each of fewer gets the whole search of `fit`


class Fits(Mapping[Any, Fit]):
    """Each group's `Fit`, by its name. `failures` has the error of each group that has none."""

    def __init__(self, names: list[Any], found: dict[Any, Any], failures: dict[Any, MarkovaError]) -> None:
        self._found: dict[Any, Fit | Callable[[], Fit]] = {name: found[name] for name in names if name in found}
        self.failures = {name: failures[name] for name in names if name in failures}

    def __getitem__(self, name: Any) -> Fit:
        if name in self.failures:
            raise KeyError(f"Group {name!r} has no fit. {self.failures[name]}")
        found = self._found[name]
        self._found[name] = found = found if isinstance(found, Fit) else found()
        return found

    def __iter__(self) -> Iterator[Any]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fits, ([*self, *self.failures], dict(self), self.failures)

    def __repr__(self) -> str:
        return f"Fits({len(self):,} groups" + (
            f", and no fit for {format_list(self.failures)})" if self.failures else ")"
        )


def _can_batch(setup: Setup) -> bool:
    design, training = setup.design, in_memory(setup.training, "fit_each")
    pairs = list(zip(design.first.families, design.rules, strict=True))
    return (
        design.template.is_plain
        and design.states > 1
        and design.template.ending is None
        and (setup.interchangeable or setup.given >= {"transition", *design.template.emissions.parameters()})
        and can_flatten(design, training.samples)
        and all(f.updates_exactly(r) and len(f.members()) == 1 for f, r in pairs)
        and not any(getattr(family, "unknown", None) == "pool" for family, _ in pairs)
    )


def _one_fit(
    setup: Setup, stopping: Stopping, own: Integers, top: Evaluation, copy: int, settled: bool, name: Any
) -> Fit:
    training, design = in_memory(setup.training, "fit_each").of_sequences(own), setup.design
    limits = tuple(
        family.limits(sample) for family, sample in zip(design.first.families, training.samples, strict=True)
    )
    sequences = replace(
        setup.sequences, values=None, offsets=training.offsets, order=None, times=None, frame=None, names=name
    )
    setup = replace(setup, design=replace(design, limits=limits), training=training, sequences=sequences)
    climb = Climb(setup.design, training, stopping, top := top.take(copy), history=top.log_likelihood.tolist())
    return Fit(setup, top, climb, "converged" if settled else "max_iterations")


def _batched(
    groups: Groups, which: Integers, setup: Setup, stopping: Stopping, restarts: int | None, rng: np.random.Generator
) -> dict[Any, Callable[[], Fit]]:
    firsts, design = np.append(0, np.cumsum(np.diff(groups.firsts)[which])), setup.design
    batch = Batch(design, in_memory(setup.training, "fit_each"), firsts, stopping)
    if not len(usable := np.flatnonzero(batch.usable)):
        return {}
    if setup.interchangeable:
        entries = batch.searched(usable, restarts, rng)
    else:
        entries = batch.polished(Entries.of(usable, design.first.take([0] * len(usable))))
    if not len(entries.groups):
        return {}
    top = batch.evaluated(entries.groups, in_order(design, entries.models) if setup.interchangeable else entries.models)
    return {
        groups.names[which[g]]: partial(
            _one_fit, setup, stopping, np.arange(*firsts[g : g + 2]), top, copy, entries.settled[copy], None
        )
        for copy, g in enumerate(entries.groups.tolist())
    }


def fit_each(
    data: Any,
    states: Any = None,
    emission: Any = None,
    *,
    by: Any = None,
    restarts: int | None = None,
    rng: Seed = None,
    progress: bool | None = None,
    lengths: Any = None,
    sequence: Key = None,
    time: Key = None,
    **options: Any,
) -> Fits:
    """Fit one model to each group, with any options of `fit`. A group that cannot be fitted does not stop the rest.

    `by` is the column of a dataframe that names the groups, or a value for each sequence. Without it each sequence is
    a group, and `data` may be `{name: sequence}`. `restarts` is for each group.
    """
    options = {name: value for name, value in options.items() if value is not None}
    if options.get("checkpoint") is not None:
        raise MarkovaError("A checkpoint keeps one fit. Call fit for each group, with a file of its own.")
    request = Request(states, emission, **{key: v for key, v in options.items() if key in Request.__annotations__})
    groups = Groups(data, request.emissions.get_observation_spec(), by, lengths, sequence, time, request.remembered)
    if groups.sequences.count == 1:
        check_states_are_not_lengths(states, groups.sequences.rows)
    generator = make_generator(rng)
    options = read_group_options(groups, options)
    restarts = None if restarts is None else require_integer(restarts, "restarts", minimum=1, maximum=MAX_RESTART_COUNT)
    found: dict[Any, Any] = {}
    failures: dict[Any, MarkovaError] = {}

    def together(which: Integers, single: bool) -> None:
        """A fault is in some of the groups, so each half is tried by itself."""
        if len(which) < _FEW_GROUPS:
            return
        try:
            setup = set_up(groups.select_groups(which), request, None, None, {}, single)
        except DataError:
            for half in np.array_split(which, 2):
                together(half, single)
            return
        if _can_batch(setup):
            stopping = Stopping.of("auto", options.get("max_iterations", 2000), options.get("tolerance", 1e-8))
            found.update(_batched(groups, which, setup, stopping, restarts, generator))

    if options.keys() <= _BATCHED and options.get("tolerance", 1) != 0 and options.get("max_iterations", 1) != 0:
        for single in (True, False):
            together(np.flatnonzero((np.diff(groups.firsts) == 1) == single), single)
    left = [(number, name) for number, name in enumerate(groups.names) if name not in found]
    with Progress(progress) as shown:
        for done, (number, name) in enumerate(left):
            shown.show(f"group {name}", done / len(left))
            try:
                own = groups.select_groups([number])
                group_options = select_group_options(groups, number, options)
                found[name] = fit(
                    own, states, emission, restarts=restarts, rng=generator, progress=False, **group_options
                )
            except DataError as error:
                failures[name] = error.with_traceback(None)
    if failures and not found:
        raise DataError(f"No group could be fitted. For {(name := next(iter(failures)))!r}: {failures[name]}")
    if failures:
        first = next(iter(failures.values()))
        warnings.warn(f"There is no fit for {format_list(failures)}; see .failures. The first: {first}", stacklevel=2)
    return Fits(groups.names, found, failures)
