"""The row filter of --where. Python's parser reads it, and only arithmetic, comparisons and logic are evaluated."""

import ast
import operator
from functools import reduce
from typing import Any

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


def _evaluate(node: ast.AST, columns: Columns) -> Any:
    match node:
        case ast.Constant(value=int() | float() | str() as value):
            return value
        case ast.Name(id=name):
            column = columns.table[columns.need(name)]
            if column.dtype.kind in "biu" and not np.ma.is_masked(column):
                return np.asarray(column)  # identifiers and flags stay exact
            try:
                return columns.numbers(name)
            except InputError:
                return columns.text(name)
        case ast.UnaryOp(op=op, operand=operand):
            return _OPERATORS[type(op)](_evaluate(operand, columns))
        case ast.BinOp(op=op, left=left, right=right):
            return _OPERATORS[type(op)](_evaluate(left, columns), _evaluate(right, columns))
        case ast.BoolOp(op=op, values=values):
            return reduce(_OPERATORS[type(op)], (_evaluate(value, columns) for value in values))
        case ast.Compare(left=left, ops=ops, comparators=rest):
            sides = [_evaluate(side, columns) for side in (left, *rest)]
            return reduce(np.logical_and, (_OPERATORS[type(op)](a, b) for op, a, b in zip(ops, sides, sides[1:])))
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]):
            return _FUNCTIONS[name](_evaluate(argument, columns))
    raise KeyError(node)


def passes(columns: Columns, where: str | None) -> Array:
    """Which rows pass. A comparison with a missing value is false."""
    if not where:
        return np.ones(len(columns), bool)
    message = (
        f"--where {where!r} is not a filter. Use column names, numbers, + - * / **, comparisons, and, or, not, "
        "abs, sqrt and log10, as in 'ruwe < 1.4 and parallax > 1'."
    )
    try:
        with np.errstate(all="ignore"):
            result = np.asarray(_evaluate(ast.parse(where.strip(), mode="eval").body, columns))
    except (SyntaxError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(message) from error
    require(result.dtype == bool and result.shape == (len(columns),), message)
    return result
