"""The model that users hold."""

import dataclasses
from collections.abc import Hashable, Iterable
from types import MappingProxyType
from typing import Any

import numpy as np

from markova.arrays import Floats, frozen
from markova.data.parameters import as_floats
from markova.emissions.categorical import Categorical
from markova.errors import ModelError, format_list, suggest_match
from markova.model.description import described
from markova.model.parts import PREFIXES, Parts, read_parts
from markova.model.queries import Queries
from markova.parameters.domains import Simplex
from markova.parameters.parameter_set import show
from markova.transitions.continuous import ContinuousTime
from markova.transitions.matrix import Matrix
from markova.transitions.semi_markov import SemiMarkov


class HMM(Queries):
    """A hidden Markov model. It is immutable and always valid.

    - `transition`: row = from. A matrix, a SciPy sparse matrix, or `{from: {to: p}}`; or a `Logit`, a
      `SemiMarkov` or a `ContinuousTime`.
    - `emission`: a family, or `{column: family}` for columns that are independent given the state.
    - `initial`: the state at the first observation, "stationary", or a `Logit`. Or `state0`: the state one step
      before.
    - `states`: names; by default 0 to K - 1.
    - `final`: the states in which a sequence may end. `stop`: each state's chance of ending it.
    - `columns`: for a bare family, the column of a dataframe to read, or a tuple of them.
    """

    def __init__(
        self,
        *,
        transition: Any,
        emission: Any,
        initial: Any = None,
        state0: Any = None,
        states: Iterable[Hashable] | None = None,
        final: Iterable[Hashable] | None = None,
        stop: Any = None,
        columns: Any = None,
    ) -> None:
        start, ending = {"initial": initial, "state0": state0}, {"final": final, "stop": stop}
        parts = read_parts(states=states, transition=transition, emission=emission, columns=columns, **start, **ending)
        object.__setattr__(self, "_parts", parts)

    @classmethod
    def _of(cls, parts: Parts) -> HMM:
        model = cls.__new__(cls)
        object.__setattr__(model, "_parts", parts)
        return model

    @classmethod
    def from_columns(
        cls,
        *,
        transition: Any,
        emission: Any,
        initial: Any = None,
        state0: Any = None,
        states: Iterable[Hashable] | None = None,
        symbols: Iterable[Hashable] | None = None,
        final: Iterable[Hashable] | None = None,
        stop: Any = None,
    ) -> HMM:
        """A model from matrices written as `transition[next][current]` and `emission[symbol][state]`."""
        transition = transition.T if hasattr(transition, "T") else as_floats(transition, "transition", 2).T
        if not hasattr(emission, "domains"):
            rows = Simplex().check(as_floats(emission, "emission", 2).T, "emission", "column")
            emission = Categorical(emission.T if hasattr(emission, "axes") else rows, symbols)
        elif symbols is not None:
            raise ModelError("symbols= goes with an emission matrix. Give a family's symbols to the family.")
        rest = {"initial": initial, "state0": state0, "final": final, "stop": stop, "columns": None}
        return cls._of(read_parts(states=states, transition=transition, emission=emission, by="column", **rest))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A model is immutable. Use model.replace({name}=...) for a changed copy.")

    @property
    def states(self) -> tuple[Any, ...]:
        return self._parts.states.names

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def initial(self) -> Any:
        """The distribution of the state at the first observation, however the start was given.

        Where that depends on covariates, it is the `Logit`, or "stationary".
        """
        parts = self._parts
        if parts.opening is not None:
            return parts.opening
        if parts.start is not None:
            return frozen(parts.matrix.push(parts.start) if parts.moves_first else parts.start)
        if parts.driver is not None and parts.driver.formula.columns:
            return "stationary"
        return frozen(self.stationary() if parts.structures else np.exp(parts.log_initial))

    @property
    def state0(self) -> Floats | None:
        return frozen(self._parts.start) if self._parts.moves_first and self._parts.start is not None else None

    @property
    def transition(self) -> Any:
        """P(next state j given state i), as a square array; or the structure that takes its place."""
        parts = self._parts
        return parts.driver or (
            SemiMarkov(parts.matrix.dense, parts.durations) if parts.durations else frozen(parts.matrix.dense)
        )

    @property
    def emission(self) -> Any:
        """The family, or a mapping from columns to families."""
        emissions = self._parts.emissions.shown()
        return MappingProxyType(emissions.by_key(emissions.families)) if emissions.named else emissions.families[0]

    @property
    def stop(self) -> Floats | None:
        return None if self._parts.stop is None else frozen(self._parts.stop)

    @property
    def final(self) -> tuple[Any, ...] | None:
        final = self._parts.final
        return None if final is None else tuple(self._parts.states.decode(np.flatnonzero(final)))

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The columns that the model reads from a dataframe, if it knows them."""
        return tuple(self._parts.emissions.columns)

    def parameters(self) -> dict[str, Floats]:
        """Every parameter by name: "initial" or "state0", "transition", "stop", "emission.rate" and so on."""
        parts = self._parts
        found = {"initial": self.initial} if self.state0 is None else {"state0": self.state0}
        found |= {"transition": None if parts.driver else frozen(parts.matrix.dense), "stop": self.stop}
        found |= {PREFIXES[k] + n: v for k, part in parts.structures.items() for n, v in part.parameters().items()}
        return {name: v for name, v in found.items() if isinstance(v, np.ndarray)} | parts.emissions.parameters()

    def _arguments(self) -> dict[str, Any]:
        parts, emissions = self._parts, self._parts.emissions.shown()
        return {
            "states": list(self.states),
            "initial": "stationary"
            if parts.start is None
            else None
            if parts.moves_first
            else parts.opening or parts.start,
            "state0": self.state0,
            "transition": self.transition if parts.driver or parts.durations else parts.matrix,
            "emission": emissions.by_key(emissions.families),
            "final": self.final and list(self.final),
            "stop": parts.stop,
            "columns": emissions.keys[0] if emissions.keys and not emissions.named else None,
        }

    def replace(self, **changes: Any) -> HMM:
        """A copy with some of the constructor's arguments changed."""
        arguments = self._arguments()
        for name in changes:
            if name not in arguments:
                raise ModelError(
                    f"A model has no part {name!r}. It has {format_list(arguments)}.{suggest_match(name, arguments)}"
                )
        if "initial" in changes or "state0" in changes:
            arguments |= {"initial": None, "state0": None}
        if hasattr(changes.get("emission"), "keys"):
            arguments["columns"] = None
        names, driver = list(changes["states"]) if hasattr(changes.get("states"), "__len__") else [], self._parts.driver
        if self._parts.final is not None and names:
            arguments["final"] = [name for name, last in zip(names, self._parts.final, strict=False) if last]
        if isinstance(driver, ContinuousTime) and len(names) == self.n_states:
            exact: Any = [names[state] for state in driver.exact_states]
            exact = dict(zip(exact, driver.exact.values(), strict=True)) if isinstance(driver.exact, dict) else exact
            arguments["transition"] = driver.changed(exact=exact)
        return HMM._of(dataclasses.replace(read_parts(**arguments | changes), layout=self._parts.layout))

    def _repr_html_(self) -> str:
        return "".join(table.__html__() for table in described(self))

    def __repr__(self) -> str:
        arguments = self._arguments()
        shown = {
            name: show(v) if isinstance(v, np.ndarray) else repr(v) for name, v in arguments.items() if v is not None
        }
        shown["states"] = f"[{format_list(self.states, 30)}]"
        moves = len(self._parts.matrix.values)
        if isinstance(arguments["transition"], Matrix):
            shown["transition"] = show(self.transition) if self.n_states <= 1000 else f"<{moves:,} allowed moves>"
        return "HMM(\n" + "".join(f"    {name}={text},\n" for name, text in shown.items()) + ")"
