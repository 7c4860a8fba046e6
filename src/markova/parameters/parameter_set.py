"""Named parameters with a value for each state: checked once, and never changed."""

from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from types import MappingProxyType
from typing import Any, Self, cast

import numpy as np

from markova.arrays import Array, Floats, Integers, frozen
from markova.data.labels import LabelEncoder
from markova.data.parameters import as_floats, labels_of
from markova.errors import ModelError, format_list, suggest_match
from markova.parameters.domains import Domain
from markova.validation import require_names

Parameters = dict[str, Floats]


@cache
def _derived(kind: type) -> frozenset[str]:
    return frozenset(name for name in dir(kind) if isinstance(getattr(kind, name, None), cached_property))


class ParameterSet:
    """Each name in `domains` is an argument, and an attribute that is None until it has a value."""

    domains: Mapping[str, Domain] = MappingProxyType({})
    _values: Parameters
    _labels: dict[str, list[Any]]

    def __init__(self, *values: Any, shared: Iterable[str] = (), **named: Any) -> None:
        title, names = type(self).__name__, list(self.domains)
        if len(values) > len(names) or set(named) & set(names[: len(values)]):
            raise ModelError(f"{title} takes each of these parameters once: {format_list(names)}.")
        self.shared = frozenset(require_names(shared, "shared"))
        for name in [*named, *self.shared]:
            if name not in names:
                raise ModelError(
                    f"{title} has no parameter {name!r}. It has {format_list(names)}.{suggest_match(name, names)}"
                )
        self.__dict__.update(self._filled(dict(zip(names, values, strict=False)) | named))

    def _filled(self, given: Mapping[str, Any]) -> dict[str, Any]:
        title = type(self).__name__
        if named := next((name for name, value in given.items() if isinstance(value, Mapping)), None):
            raise ModelError(f"{title} {named} takes a list with a value for each state, in the states' order.")
        arrays = {n: as_floats(given[n], f"{title} {n}") for n in self.domains if given.get(n) is not None}
        labels = {name: found for name in arrays if (found := labels_of(given[name]))}
        return {"_values": self._checked(arrays), "_labels": labels}

    def _checked(self, arrays: Parameters) -> Parameters:
        title = type(self).__name__
        states = next((len(array) for array in arrays.values() if array.ndim), None)
        if arrays and not states:
            raise ModelError(f"{title} needs a list of values, one for each state, for {format_list(arrays)}.")
        checked = {}
        for name, array in arrays.items():
            array, domain = np.full(states or 0, array) if array.ndim == 0 else array, self.domains[name]
            if array.ndim not in domain.dimensions or not array.size:
                axes = " or ".join(map(str, domain.dimensions))
                raise ModelError(
                    f"{title} {name} has shape {array.shape}, but needs {axes} axes, the first for the state."
                )
            if len(array) != states:
                raise ModelError(
                    f"{title} {name} has {len(array)} states, but {next(iter(arrays))} has {states}. Make them agree."
                )
            checked[name] = frozen(domain.check(array, f"{title} {name}"))
        return checked

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self.domains:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        if name in type(self).domains:  # and not a user's own name, which could be that of another attribute
            self.__dict__[name] = self._values.get(name)  # where the next look finds it at once
        return self._values.get(name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in self.__dict__ or name in self.domains:
            raise AttributeError(f"{type(self).__name__} is immutable. Build a new one.")
        object.__setattr__(self, name, value)

    def __getstate__(self) -> dict[str, Any]:
        state = self.__dict__.copy()
        for name in (*_derived(cast(Any, type(self))).intersection(state), *type(self).domains):
            state.pop(name, None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        for array in state.get("_values", {}).values():
            frozen(array)

    def __repr__(self) -> str:
        shown = [f"{name}={show(values)}" for name, values in self._values.items()]
        options = self.options() | ({"shared": sorted(self.shared)} if self.shared else {})
        shown += [f"{k}=[{format_list(v, 30)}]" if isinstance(v, list) else f"{k}={v!r}" for k, v in options.items()]
        return f"{type(self).__name__}({', '.join(shown)})"

    def options(self) -> dict[str, Any]:
        """The constructor's arguments other than parameters, for the `repr` and the model file."""
        return {}

    def arguments(self) -> dict[str, Any]:
        """All that a model file holds."""
        return self.options() | self.parameters() | ({"shared": sorted(self.shared)} if self.shared else {})

    def members(self) -> list[Any]:
        """This set, and any that it is built from."""
        return [self]

    def parameters(self) -> Parameters:
        """The values that have been given, by name."""
        return dict(self._values)

    def changed(self, **attributes: Any) -> Self:
        """A copy with other attributes, unchecked."""
        other = object.__new__(type(self))
        other.__dict__.update(self.__getstate__(), **attributes)
        return other

    def with_parameters(self, values: Mapping[str, Floats]) -> Self:
        """A copy with these values in place of its own, unchecked."""
        merged = self._values | {name: frozen(np.ascontiguousarray(array)) for name, array in values.items()}
        return self.changed(_values={name: merged[name] for name in self.domains if name in merged})

    def without_values(self) -> Self:
        """The same family, to be learnt."""
        return self.changed(_values={})

    def aligned(self, states: LabelEncoder) -> Self:
        """The family with any values that pandas labelled by state put in this order."""
        named = {name: labels for name, labels in self._labels.items() if set(labels) == set(states)}
        values = {name: self._values[name][[labels.index(s) for s in states]] for name, labels in named.items()}
        return self.with_parameters(values).changed(_labels={}) if self._labels else self

    def of_states(self, states: Integers) -> Self:
        """The family of just these states, in this order."""
        return self.with_parameters({name: values[states] for name, values in self.parameters().items()})

    @property
    def n_states(self) -> int | None:
        return next(map(len, self.parameters().values()), None)

    def missing_parameters(self) -> list[str]:
        return [name for name in self.domains if name not in self._values]


def show(values: Array) -> str:
    """An array on one line, cut short if it is large."""
    text = np.array2string(values, separator=", ", threshold=200, formatter={"float_kind": "{:.6g}".format})
    return " ".join(text.split())
