"""A 64-byte vector of floats as a Numba value: 16 lanes of float32 or 8 of float64.

LLVM will not vectorise short loops that carry several results, so kernels say it outright. It maps these vectors to
whatever the processor has (AVX-512, AVX2, NEON). Arithmetic and comparisons mix vectors and scalars freely.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from starkin.kernels.compiled import inline

SINGLES, DOUBLES = 16, 8
Vector = Any
_BITS = 512
_ALIGNMENT = 4  # bytes; a vector may start at any element
_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)
_MANTISSA_BITS = 23  # of a float32
_ROOT_HALF = 0x3F3504F3  # its bits for sqrt(1/2)
_LOG_2 = math.log(2)
_LOG_SERIES = (2 / 7, 2 / 5, 2 / 3, 2.0)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in reversed(range(6)))
_SQUARINGS = 6


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count))


def _lanes_of(array: Any) -> Lanes:
    return Lanes(array.dtype, _BITS // array.dtype.bitwidth)


def _spread(context: Any, builder: Any, value: Any, given: Any, wanted: Lanes) -> Any:
    if isinstance(given, Lanes):
        return value
    empty = ir.Constant(context.get_value_type(wanted), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, wanted.dtype), _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, wanted.count), None))


def _define(function: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    def vector_among(*kinds: Any) -> Any:
        return next((kind for kind in kinds if isinstance(kind, Lanes)), None)

    def result(left, right):  # type: ignore[no-untyped-def]  # Numba copies this signature
        kind = vector_among(left, right)
        return Lanes(types.boolean, kind.count) if kind and compares else kind

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = vector_among(*signature.args)
        left, right = (_spread(context, builder, *pair, kind) for pair in zip(values, signature.args))
        # Doubles are never fused, so they round as NumPy's do.
        return emit(builder, left, right, ("contract",) if kind.dtype == types.float32 else ())

    type_callable(function)(lambda context: result)
    for pair in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *pair)(lower)


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in "", "i":
        _define(getattr(operator, _prefix + _name), lambda b, x, y, f, code=_code: getattr(b, code)(x, y, flags=f))
for _name, _code in {"lt": "<", "le": "<=", "gt": ">", "ne": "!="}.items():
    _define(getattr(operator, _name), lambda b, x, y, f, code=_code: b.fcmp_ordered(code, x, y), compares=True)
_define(min, lambda b, x, y, f: b.select(b.fcmp_ordered("<", x, y), x, y))
_define(max, lambda b, x, y, f: b.select(b.fcmp_ordered(">", x, y), x, y))


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    array = context.make_array(kinds[0])(context, builder, values[0])
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), kinds[1])
    indices = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    pointer = cgutils.get_item_pointer(context, builder, kinds[0], array, indices)
    return builder.bitcast(pointer, context.get_value_type(_lanes_of(kinds[0])).as_pointer())


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    vector = values[-1].type
    kind = ir.FunctionType(result, [value.type for value in values])
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values, **options)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The vector that starts at a tuple of indices and runs along the last axis. Bounds are not checked."""
    return _lanes_of(array)(array, index), lambda c, b, s, v: b.load(_address(c, b, s.args, v), align=_ALIGNMENT)


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature.args, values), align=_ALIGNMENT)

    return types.void(array, index, vector), lower


@intrinsic
def filled(typing: Any, array: Any, value: Any) -> Any:
    """One value in every lane, in the array's precision."""
    return _lanes_of(array)(array, value), lambda c, b, s, v: _spread(c, b, v[1], s.args[1], s.return_type)


@intrinsic
def where(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], _spread(context, builder, values[1], signature.args[1], no), values[2])

    return no(mask, yes, no), lower


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """A comparison's answers as an integer, lane 0 in the lowest bit."""
    return types.int64(mask), lambda c, b, s, v: b.zext(b.bitcast(v[0], ir.IntType(mask.count)), _INT64)


@intrinsic
def lowest_bit(typing: Any, value: Any) -> Any:
    return types.int64(types.int64), lambda c, b, s, v: b.cttz(v[0], ir.IntType(1)(0))


# As math.sqrt, so that code which takes a root serves plain numbers too.
type_callable(math.sqrt)(lambda context: lambda vector: vector if isinstance(vector, Lanes) else None)
lower_builtin(math.sqrt, Lanes)(lambda c, b, s, v: _call(b, "sqrt", v[0].type, v[0]))


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = values[0].type.element
        return _call(builder, "vector.reduce.fadd", element, element(0), values[0], fastmath=("reassoc",))

    return vector.dtype(vector), lower


@intrinsic
def _frexp(typing: Any, vector: Any) -> Any:
    """Positive float32 lanes as (mantissa within a factor sqrt(2) of 1, power of two)."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = ir.VectorType(_INT32, SINGLES)
        real = values[0].type
        raw = builder.bitcast(values[0], whole)
        shift = whole([_MANTISSA_BITS] * SINGLES)
        power = builder.ashr(builder.sub(raw, whole([_ROOT_HALF] * SINGLES)), shift)
        mantissa = builder.bitcast(builder.sub(raw, builder.shl(power, shift)), real)
        return context.make_tuple(builder, signature.return_type, [mantissa, builder.sitofp(power, real)])

    return types.UniTuple(vector, 2)(vector), lower


@inline
def _polynomial(coefficients: tuple[float, ...], x: Vector) -> Vector:
    """The highest power's comes first."""
    value = x * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        value = value * x + coefficient
    return value


@inline
def log(vector: Vector) -> Vector:
    """The natural logarithm of positive float32 lanes, to their precision:

    log m = 2 (t + t³/3 + t⁵/5 + ...),    t = (m - 1) / (m + 1)
    """
    mantissa, power = _frexp(vector)
    t = (mantissa - 1) / (mantissa + 1)
    square = t * t
    return power * _LOG_2 + t * _polynomial(_LOG_SERIES, square)


@inline
def exp(vector: Vector) -> Vector:
    """e to the power of float32 lanes between -20 and 20, to one part in a thousand: (e ** (x / 64)) ** 64."""
    t = vector * 0.5**_SQUARINGS
    power = _polynomial(_EXP_SERIES, t)
    for _ in range(_SQUARINGS):
        power = power * power
    return power
