"""The expressions inside a formula. They are interpreted here from a fixed list of parts, and never run as Python."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from markova.errors import ModelError, format_list

MAX_COLUMN_COUNT = 1_000

_FUNCTIONS: dict[str, Any] = {
    name: getattr(np, name) for name in ["log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "tanh"]
} | {"I": lambda x: x}
#: Formulaic's transforms that learn from the training data, with the options that they take here and their defaults.
_BOUNDS = {"df": None, "knots": None, "lower_bound": None, "upper_bound": None}
_LEARNING: dict[str, dict[str, Any]] = {
    "center": {},
    "scale": {"ddof": 1},
    "standardize": {"ddof": 0},
    "poly": {"degree": 1},
    "bs": _BOUNDS | {"degree": 3},
    "cr": _BOUNDS,
    "cc": _BOUNDS,
}
_CUBIC_SPLINES = ("cr", "cc")
_OPERATORS: dict[type, Any] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv},
    **{ast.Pow: operator.pow, ast.Mod: operator.mod, ast.USub: operator.neg, ast.UAdd: operator.pos},
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne},
}


def _named(node: ast.expr) -> str | None:
    """The name of a function or of pi, with or without `np.` before it."""
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "np":
        return node.attr
    return node.id if isinstance(node, ast.Name) else None


def _plain(state: Any) -> Any:
    """What a transform learnt, as a model file can hold it."""
    if isinstance(state, dict):
        numbered = state and all(isinstance(key, int) for key in state)
        kept = {key: _plain(value) for key, value in state.items() if value is not None}
        return [kept[key] for key in sorted(kept)] if numbered else kept
    return np.asarray(state).tolist()


class Expression:
    """One factor of a formula: a column, or arithmetic and transforms on columns."""

    def __init__(self, text: str, *, is_column: bool) -> None:
        self.text, self._quoted = text, re.findall(r"`([^`]*)`", text)
        self.columns: list[str] = []
        self.levels: list[Any] | None = None  # as given to C()
        numbers = iter(range(len(self._quoted)))
        try:
            spelt = re.sub(r"`[^`]*`", lambda _: f"_quoted_{next(numbers)}", text)
            tree = ast.Name(text) if is_column else ast.parse(spelt, mode="eval").body
            self.is_categorical = isinstance(tree, ast.Call) and _named(tree.func) == "C"
            if isinstance(tree, ast.Call) and self.is_categorical:
                self.levels, tree = self._options(tree, {"levels": None})["levels"], tree.args[0]
            self._tree = tree
            self._check(tree)
        except SyntaxError, RecursionError:
            raise self._make_error("it cannot be parsed") from None
        self.column = self.columns[0] if isinstance(tree, ast.Name) else None
        is_spline = isinstance(tree, ast.Call) and _named(tree.func) in _CUBIC_SPLINES and not self.is_categorical
        #: If the factor is a cubic spline, its key in a formula's transforms.
        self.spline_key = ast.unparse(tree) if is_spline else None

    def _make_error(self, reason: str) -> ModelError:
        return ModelError(
            f"{text!r:.80} cannot be in a formula: {reason}. A formula may have columns, numbers, arithmetic, "
            f"comparisons and {', '.join([*_FUNCTIONS, *_LEARNING, 'C'])}. Put `backticks` around an odd name."
            if (text := self.text)
            else "A formula has an empty name."
        )

    def _options(self, call: ast.Call, defaults: dict[str, Any]) -> dict[str, Any]:
        given = dict(zip(defaults, call.args[1:], strict=False)) | {str(k.arg): k.value for k in call.keywords}
        if not 0 < len(call.args) <= 1 + bool(defaults) or set(given) - set(defaults):
            raise self._make_error(
                f"{_named(call.func)} takes one value" + f", then {format_list(defaults)}" * bool(defaults)
            )
        try:
            options = {name: ast.literal_eval(value) for name, value in given.items()}
        except ValueError, TypeError:
            raise self._make_error("its options must be plain numbers or lists") from None
        for name, most in (("df", 100), ("degree", 20)):
            if name in options and not (isinstance(options[name], int) and 0 < options[name] <= most):
                raise self._make_error(f"{name} must be a whole number from 1 to {most}")
        return defaults | options

    def _check(self, node: ast.expr, *, inside: bool = False) -> None:
        parts: list[ast.expr] = []
        match node:
            case ast.Name(name):
                quoted = re.fullmatch(r"_quoted_(\d+)", name)
                node.id = self._quoted[int(quoted[1])] if quoted and int(quoted[1]) < len(self._quoted) else name
                if inside and name == "pi":
                    node.id = ""
                else:
                    self.columns.append(node.id)
            case ast.Constant(int() | float()):
                pass
            case ast.Attribute() if _named(node) == "pi":
                pass
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                parts = [operand]
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                parts = [left, right]
            case ast.Call(function, arguments) if (title := _named(function) or "") in _FUNCTIONS | _LEARNING:
                self._options(node, _LEARNING.get(title, {}))
                parts = arguments[:1]
            case ast.Constant(str()) | ast.BinOp(op=ast.BitXor()):
                raise self._make_error("write ** for a power, and C(column) to tell words apart")
            case _:
                raise self._make_error(f"{ast.unparse(node)!r:.60} is not on the list")
        for part in parts:
            self._check(part, inside=True)

    def evaluate(
        self,
        column: Callable[[str], Any],
        transforms: dict[str, Any],
        *,
        is_fitting: bool = False,
        centers_splines: bool = True,
    ) -> Any:
        """An array, or a dict of them. If `is_fitting`, a transform that has no entry in `transforms` makes one."""

        def evaluate_node(node: Any) -> Any:
            match node:
                case ast.Name("") | ast.Attribute():
                    return np.float64(np.pi)
                case ast.Name(name):
                    return column(name)
                case ast.Constant():
                    return np.float64(ast.literal_eval(node))
                case ast.UnaryOp(op, operand):
                    return _OPERATORS[type(op)](evaluate_node(operand))
                case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                    return _OPERATORS[type(op)](evaluate_node(left), evaluate_node(right)) * 1.0
            title, x = _named(node.func) or "", evaluate_node(node.args[0])
            return _FUNCTIONS[title](x) if title in _FUNCTIONS else apply_transform(node, title, x)

        def apply_transform(call: ast.Call, title: str, x: Any) -> Any:
            from formulaic.transforms import TRANSFORMS

            key, options = ast.unparse(call), self._options(call, _LEARNING[title])
            if title == "bs":
                options["extrapolation"] = "extend"  # past the training data
            elif title in _CUBIC_SPLINES and centers_splines:
                options["constraints"] = "center"
            if key not in transforms and not is_fitting:
                raise ModelError(f"{key} is learnt from data. Fit the model, or give transforms= from a fitted one.")
            if not np.isfinite(x).all():
                return x
            state = {"constraints": None, "scale": None} | transforms[key] if key in transforms else {}
            state = {name: np.array(v) if name == "constraints" and v is not None else v for name, v in state.items()}
            found = TRANSFORMS[title](x, _state=state, **options)
            if key not in transforms:
                transforms[key] = _plain(state)
            found = getattr(found, "__wrapped__", found)
            return dict(enumerate(found.T, 1)) if title == "poly" else found

        try:
            with np.errstate(all="ignore"):
                return evaluate_node(self._tree)
        except (TypeError, LookupError, ArithmeticError, AttributeError, ValueError) as error:
            if isinstance(error, ValueError) and type(error).__module__.startswith("markova"):
                raise
            raise ModelError(f"{self.text} cannot be worked out: {error!s:.200}") from None
