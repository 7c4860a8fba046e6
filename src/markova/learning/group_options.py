"""The options of `fit` that have a value for each row or sequence, divided among groups."""

from typing import Any

from markova.data.groups import Groups
from markova.data.paths import read_states
from markova.learning.training import read_weights


def read_group_options(groups: Groups, options: dict[str, Any]) -> dict[str, Any]:
    """`options`, with any labels and weights that are not a column's name checked against all the data."""
    sequences, options = groups.sequences, dict(options)
    for name in ("labels", "weights"):
        if isinstance(value := options.get(name), str):
            sequences.extra_columns += (value,)
        elif value is not None and name == "weights":
            options[name] = read_weights(value, sequences)
        elif value is not None:
            options[name] = sequences.in_input_order(read_states(value, sequences, name))
    return options


def select_group_options(groups: Groups, group: int, options: dict[str, Any]) -> dict[str, Any]:
    """From the result of `read_group_options`, the options for one group."""
    arrays = {name: options[name] for name in ("labels", "weights") if not isinstance(options.get(name), str | None)}
    return options | {name: groups.select_values([group], v, per_row=name == "labels") for name, v in arrays.items()}
