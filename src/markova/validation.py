"""Check arguments. None of these functions coerces a value of the wrong type."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import TYPE_CHECKING, Any

from markova.errors import MarkovaError, ModelError

if TYPE_CHECKING:
    from numpy.random import Generator

#: The limit on the entries of one array whose size an argument sets, and not the data: 16 GB of floats.
MAX_ENTRY_COUNT = 2**31


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Around the imports of an optional extra."""
    try:
        yield
    except ImportError as error:
        name = error.name or extra
        raise ImportError(f'This needs {name}. Install it with: pip install "markova[{extra}]"', name=name) from None


def make_type_error(name: str, expected: str, value: Any, error_type: type[MarkovaError] = MarkovaError) -> Exception:
    return error_type(
        f"{name}={value!r:.60} is not valid.", remedy=f"{name} must be {expected}.", argument=name, value=value
    )


def _is_boolean(value: Any) -> bool:
    return isinstance(value, bool) or (getattr(value, "dtype", None) == "bool" and not value.shape)


def make_generator(rng: Any) -> Generator:
    """The random generator for an `rng` argument."""
    from numpy.random import default_rng

    try:
        if not _is_boolean(rng):
            return default_rng(rng)
    except TypeError, ValueError:
        pass
    raise make_type_error("rng", "an integer of 0 or more, a NumPy Generator or None", rng)


def require_integer(value: Any, name: str, minimum: int = 0, maximum: int | None = None) -> int:
    if type(value) is not int and (
        _is_boolean(value) or not hasattr(value, "__index__") or getattr(value, "shape", None)
    ):
        raise make_type_error(name, "an integer", value)
    number: int = value.__index__()
    if number < minimum:
        raise make_type_error(name, f"{minimum} or more", number)
    if maximum is not None and number > maximum:
        raise MarkovaError(
            f"{name} is {number:,}, past the limit of {maximum:,}.", remedy="Reduce it.", argument=name, value=number
        )
    return number


def require_number(value: Any, name: str) -> float:
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, Real)):
        raise make_type_error(name, "a number", value)
    return float(value)


def require_boolean(value: Any, name: str) -> bool:
    if not _is_boolean(value):
        raise make_type_error(name, "True or False", value)
    return bool(value)


def require_names(value: Any, name: str) -> list[str]:
    """One name or a collection of them, as a list. A mapping is refused, as its values would be ignored."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        names = list(value)
        if all(isinstance(item, str) for item in names):
            return names
    raise make_type_error(name, "a list of parameter names", value, ModelError)


def check_entry_count(entry_count: int, name: str, value: int) -> None:
    """Refuse, before it is allocated, an array that the argument `name` would make too large."""
    if entry_count > MAX_ENTRY_COUNT:
        raise MarkovaError(
            f"{name}={value:,} needs an array of {entry_count:,} numbers, past the limit of {MAX_ENTRY_COUNT:,}.",
            remedy=f"Reduce {name}.",
            argument=name,
            value=value,
        )
