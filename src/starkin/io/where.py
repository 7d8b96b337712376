"""The row filter of --where. Python's parser reads it, and only arithmetic, comparisons and logic are evaluated."""

import ast
import operator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from starkin.core.arrays import Array
from starkin.core.errors import InputError, require
from starkin.io.columns import Columns

_OPERATORS: dict[type, Any] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.float_power,
    ast.USub: np.negative, ast.UAdd: np.positive, ast.Not: np.logical_not, ast.Invert: np.logical_not,
    ast.And: np.logical_and, ast.Or: np.logical_or, ast.BitAnd: np.bitwise_and, ast.BitOr: np.bitwise_or,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: operator.eq, ast.NotEq: operator.ne,
}  # fmt: skip
_FUNCTIONS: dict[str, Any] = {"abs": np.abs, "sqrt": np.sqrt, "log10": np.log10}
# The value of one side that settles an operation, whatever the other side is.
_SETTLED_BY = {np.logical_and: False, np.bitwise_and: False, np.logical_or: True, np.bitwise_or: True}


class _Cells(NamedTuple):
    values: Any
    are_missing: Any


def _column(columns: Columns, name: str) -> _Cells:
    """Identifiers and flags stay exact."""
    if (exact := columns.integers(name)) is not None:
        return _Cells(exact.data, np.ma.getmaskarray(exact))
    try:
        numbers = columns.numbers(name, valid=(-np.inf, np.inf))
    except InputError:
        text = columns.text(name)
        return _Cells(text, text == "")
    return _Cells(numbers, np.isnan(numbers))


def _apply(function: Any, *sides: _Cells) -> _Cells:
    """A result is missing if a side is, unless the other side settles it. This is the logic of SQL and ADQL."""
    values = np.asarray(function(*(side.values for side in sides)))
    are_missing = reduce(np.logical_or, (side.are_missing for side in sides))
    if values.dtype.kind == "f":
        are_missing = are_missing | np.isnan(values)
    if values.dtype == bool and function in _SETTLED_BY:
        for side in sides:
            is_settling = np.asarray(side.values, bool) == _SETTLED_BY[function]
            are_missing = are_missing & (side.are_missing | ~is_settling)
    return _Cells(values, are_missing)


def _evaluate(node: ast.AST, columns: Columns) -> _Cells:
    match node:
        case ast.Constant(value=int() | float() | str() as value):
            return _Cells(value, np.False_)
        case ast.Name(id=name):
            columns.need(name)
            return _column(columns, name)
        case ast.UnaryOp(op=op, operand=operand):
            return _apply(_OPERATORS[type(op)], _evaluate(operand, columns))
        case ast.BinOp(op=op, left=left, right=right):
            return _apply(_OPERATORS[type(op)], _evaluate(left, columns), _evaluate(right, columns))
        case ast.BoolOp(op=op, values=values):
            sides = [_evaluate(value, columns) for value in values]
            return reduce(lambda a, b: _apply(_OPERATORS[type(op)], a, b), sides)
        case ast.Compare(left=left, ops=ops, comparators=rest):
            sides = [_evaluate(side, columns) for side in (left, *rest)]
            is_text = {np.asarray(side.values).dtype.kind == "U" for side in sides}
            if len(is_text) > 1:
                raise TypeError("text against a number")
            comparisons = [_apply(_OPERATORS[type(op)], a, b) for op, a, b in zip(ops, sides, sides[1:])]
            return reduce(lambda a, b: _apply(np.logical_and, a, b), comparisons)
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]):
            return _apply(_FUNCTIONS[name], _evaluate(argument, columns))
    raise KeyError(node)


def passes(columns: Columns, where: str | None) -> Array:
    """Which rows pass. A row whose result depends on a missing value does not, even under `not` or `!=`."""
    if not where:
        return np.ones(len(columns), bool)
    message = (
        f"--where {where!r} is not a filter. Use column names, numbers, + - * / **, comparisons, and, or, not, "
        "abs, sqrt and log10, as in 'ruwe < 1.4 and parallax > 1'. Text goes in quotes, and numbers do not."
    )
    try:
        with np.errstate(all="ignore"):
            result = _evaluate(ast.parse(where.strip(), mode="eval").body, columns)
    except (SyntaxError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(message) from error
    values = np.asarray(result.values)
    require(values.dtype == bool and values.shape == (len(columns),), message)
    return values & ~result.are_missing
