"""Draw data from a model."""

from typing import Any

import numpy as np

from markova.arrays import Array, Booleans, Integers
from markova.data.rows import Rows
from markova.data.units import compute_time_gaps
from markova.errors import Argument, MarkovaError, Message
from markova.inference import sampling
from markova.inference.assembly import Assembly, Context
from markova.model.forecast import read_future_rows
from markova.model.parts import Parts
from markova.model.posing import drivers_of
from markova.transitions.continuous import ContinuousTime


def _own_length(parts: Parts, rng: np.random.Generator) -> Integers:
    remedy = Message("Give a length, as in ", Argument("steps", 100, "sample(100)"), ".")
    if parts.stop is None:
        raise MarkovaError(
            "sample needs a length, as this model has no stop probabilities.", remedy=remedy, argument="length"
        )
    if parts.final is not None and parts.stop[~parts.final].any():
        raise MarkovaError("This model can stop outside its final states.", remedy=remedy, argument="length")
    return sampling.prior_path(parts.chain, None, rng)


def _ended_exactly(
    driver: ContinuousTime, rows: Rows, context: Context, path: Integers, rng: np.random.Generator
) -> tuple[Booleans, Array]:
    """A sequence ends on entering an exact state, and that row takes the time of the entry."""
    assert rows.times is not None
    assert context.moves is not None
    over, first = np.isin(path, driver.exact_states), rows.steps == 0
    kept, early = first | ~np.roll(over, 1), compute_time_gaps(rows, driver.unit)
    for row in np.flatnonzero(entered := over & kept & ~first):
        early[row] -= driver.entry_time(
            context.moves.points[context.moves.into[row]], path[row - 1], path[row], rng.random()
        )
    if driver.seconds is None or rows.times.dtype.kind in "iuf":
        return kept, rows.times - early * entered
    return kept, rows.times.astype("m8[us]" if rows.times.dtype.kind == "m" else "M8[us]") - (
        early * entered * driver.seconds * 1e6
    ).astype("m8[us]")


def sample(parts: Parts, length: Any, rng: np.random.Generator, **where: Any) -> sampling.Draw:
    parts.require_outside_covariates()
    emissions, driver, path = parts.emissions, parts.driver, _own_length(parts, rng) if length is None else None
    rows, sequences = read_future_rows(parts, length if path is None else len(path), call="sample", **where)
    # The chain starts after the rows that are only lags. Those are drawn as if from its first state.
    covers = (rows.steps >= emissions.lags - emissions.history) | ~sequences.has_next()
    covered, frame = rows if covers.all() else rows.where(covers), sequences.frame
    nearest: Any = slice(None) if covered is rows else np.cumsum(covers) - covers
    context = drivers_of(parts, covered, np.zeros(covered.count, bool)) if parts.structures else Context()
    if path is None:
        chain = parts.chain if parts.is_plain else Assembly(parts.process(), context, covered.offsets).chain
        path = sampling.prior_paths(chain, covered.offsets, rng)
    draws, kept, changed = emissions.drawn(rows, path[nearest], rng), np.ones(rows.count, bool), dict[Any, Array]()
    if isinstance(driver, ContinuousTime) and len(driver.exact_states) and frame is not None and rows.times is not None:
        kept[covers], times = _ended_exactly(driver, covered, context, path, rng)
        changed[sequences.keys.time] = rows.times.astype(times.dtype)
        changed[sequences.keys.time][covers] = times
    path = path[nearest] % len(parts.states)
    kept, path = sequences.in_input_order(kept), sequences.in_input_order(path)
    if frame is not None and (emissions.keys or changed):
        changed |= emissions.by_column(draws) if emissions.keys else {"value": draws[0]}
        observations = frame.with_columns({name: sequences.in_input_order(v) for name, v in changed.items()}, kept)
    elif emissions.named:
        from markova.data.frames import create_frame

        observations = create_frame(emissions.by_column(draws))
    else:
        observations = sequences.in_input_order(draws[0])
    return sampling.Draw(path[kept], observations, parts.states)
