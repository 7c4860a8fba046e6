"""The bridge that lets Numba code use SIMD values.

A `Traced` object stands for a few LLVM values. Its operators, and functions marked `@inline`, are ordinary Python
that runs once at compile time and leaves instructions in the calling kernel. Loops and branches stay in Numba.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import typing as numba_typing
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

DOUBLE, INT64 = ir.DoubleType(), ir.IntType(64)

_builders: list[Any] = []  # Numba compiles under one global lock


def builder() -> Any:
    """Where instructions go at this moment."""
    return _builders[-1]


class Traced:
    """A value in a kernel. `parts` exist at run time; `traits` are part of its type."""

    def __init__(self, parts: tuple[Any, ...], traits: tuple[Any, ...]) -> None:
        self.parts = parts
        self.traits = traits

    @classmethod
    def layout(cls, *traits: Any) -> list[Any]:
        """The LLVM type of each part."""
        raise NotImplementedError


class Native:
    """One of Numba's own scalars or records, seen from traced code."""

    def __init__(self, value: Any, kind: Any = types.int64) -> None:
        self.value = value
        self.kind = kind

    def __add__(self, other: Native | int) -> Native:
        return Native(builder().add(self.value, integer(other)))

    def __mul__(self, other: Native | int) -> Native:
        return Native(builder().mul(self.value, integer(other)))


def integer(number: Any) -> Any:
    """A Python or run-time integer as an LLVM value."""
    return INT64(number) if isinstance(number, int) else number.value


class TracedType(types.Type):  # type: ignore[misc]
    """What Numba knows of a `Traced` value."""

    def __init__(self, kind: type[Traced], traits: tuple[Any, ...]) -> None:
        self.kind = kind
        self.traits = traits
        super().__init__("_".join(str(getattr(item, "__name__", item)) for item in (kind, *traits)))


@register_model(TracedType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, fe_type: TracedType) -> None:
        parts = fe_type.kind.layout(*fe_type.traits)
        super().__init__(manager, fe_type, parts[0] if len(parts) == 1 else ir.LiteralStructType(parts))


def _wrap(kind: Any, value: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        return tuple(_wrap(item, builder().extract_value(value, i)) for i, item in enumerate(kind))
    if not isinstance(kind, TracedType):
        return Native(value, kind)
    count = len(kind.kind.layout(*kind.traits))
    parts = (value,) if count == 1 else tuple(builder().extract_value(value, i) for i in range(count))
    return kind.kind(parts, kind.traits)


def _type_of(result: Any) -> Any:
    if isinstance(result, tuple):
        return types.BaseTuple.from_types([_type_of(item) for item in result])
    if isinstance(result, Traced):
        return TracedType(type(result), result.traits)
    if isinstance(result, int):
        return types.boolean if isinstance(result, bool) else types.int64
    return types.none if result is None else result.kind


def _unwrap(context: Any, result: Any) -> Any:
    kind = _type_of(result)
    if result is None:
        return context.get_dummy_value()
    if isinstance(result, tuple):
        return context.make_tuple(builder(), kind, [_unwrap(context, item) for item in result])
    if isinstance(result, Traced):
        return result.parts[0] if len(result.parts) == 1 else context.make_tuple(builder(), kind, result.parts)
    if isinstance(result, int):
        return context.get_constant(kind, result)
    if isinstance(kind, types.Record):
        return builder().inttoptr(result.value, context.get_value_type(kind))
    return result.value


def _trace(function: Callable[..., Any], into: Any, kinds: Any, values: Any, finish: Callable[[Any], Any]) -> Any:
    _builders.append(into)
    try:
        return finish(function(*map(_wrap, kinds, values, strict=True)))
    finally:
        _builders.pop()


@cache
def _result_type(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    """Find what `function` returns by tracing it into a module that is thrown away."""
    from numba.core.datamodel import default_manager

    signature = ir.FunctionType(ir.VoidType(), [default_manager[kind].get_value_type() for kind in kinds])
    draft = ir.Function(ir.Module(), signature, "draft")
    return _trace(function, ir.IRBuilder(draft.append_basic_block()), kinds, draft.args, _type_of)


def _teach_numba(name: Callable[..., Any], function: Callable[..., Any], *pattern: Any) -> None:
    """Compile calls of `name` by tracing `function`. A `pattern` limits that to traced first arguments."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = name

        def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
            if pattern and not isinstance(arguments[0], TracedType):
                return None
            kinds = tuple(types.unliteral(kind) for kind in arguments)
            return numba_typing.signature(_result_type(function, kinds), *kinds)

    def lower(context: Any, into: Any, signature: Any, values: Any) -> Any:
        return _trace(function, into, signature.args, values, lambda result: _unwrap(context, result))

    infer_global(name, types.Function(Template))
    lower_builtin(name, *(pattern or [types.VarArg(types.Any)]))(lower)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call `function`, which is traced into each of them."""
    _teach_numba(function, function)
    return function


def native(value: Any, kind: Any = types.int64) -> Any:
    """An LLVM value that the kernel will see as a plain int, float, bool or record."""
    return cast(Any, Native(value, kind))


for _name in ("add", "sub", "mul", "truediv", "and_", "or_", "iadd", "imul", "ior", "lt", "le", "gt", "ge", "getitem"):
    _teach_numba(getattr(operator, _name), getattr(operator, _name), TracedType, types.Any)
_teach_numba(operator.invert, operator.invert, TracedType)
_teach_numba(operator.setitem, operator.setitem, TracedType, types.Any, types.Any)
