"""How compiled routines find their data and call one another. No other module handles addresses.

A routine is a function `(frame, element, value) -> float`. Its frame is an array of 64-bit words:
the routine's own address, then its arguments. The frame's address is thus a handle on both.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

type Reals = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Bytes = NDArray[np.uint8]
type Indices = NDArray[np.uint32]  # Unsigned, so that Numba does not test them for being negative.
type Handle = int

_WORD = ir.IntType(64)
_Routine = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_int64, ctypes.c_double)
_GENERATOR_FIELDS = ("state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double")

type Argument = NDArray[Any] | np.random.Generator | Frame | int | float


class Frame:
    """A routine bound to its arguments, which it keeps alive. Calling it releases the GIL."""

    def __init__(
        self, routine: int | Callable[[int, float], float], arguments: Sequence[Argument] = ()
    ) -> None:
        self._function = _Routine(
            routine
            if isinstance(routine, int)
            else lambda _, element, value: routine(element, value)
        )
        self._arguments: Sequence[object] = arguments
        words = [word for argument in arguments for word in _words(argument)]
        self._words = np.array([_address(self._function), *words], dtype=np.int64)
        self.handle: Handle = self._words.ctypes.data

    def redirect(self, address: int) -> None:
        """From now on, call the compiled routine at `address`."""
        self._arguments = [*self._arguments, self._function]  # It may still be running.
        self._function = _Routine(address)
        self._words[0] = address

    def __call__(self, element: int = 0, value: float = 0.0) -> float:
        return self._function(self.handle, element, value)


def _address(pointer: Any) -> int:
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


def _words(argument: Argument) -> list[int]:
    match argument:
        case np.ndarray():
            assert argument.flags.c_contiguous
            return [argument.ctypes.data, argument.size]
        case np.random.Generator():
            bits = argument.bit_generator.ctypes
            return list(
                map(_address, (bits.state, bits.next_uint64, bits.next_uint32, bits.next_double))
            )
        case Frame():
            return [argument.handle]
        case float():
            return [int(np.float64(argument).view(np.int64))]
    return [argument]


ARRAY_WORDS, GENERATOR_WORDS = 2, len(_GENERATOR_FIELDS)


def generator_words(generator: np.random.Generator) -> NDArray[np.uint64]:
    """The four words of an SFC64 generator's state, in place, so that kernels share its stream."""
    assert isinstance(generator.bit_generator, np.random.SFC64)
    address = generator.bit_generator.ctypes.state_address
    return np.ctypeslib.as_array((ctypes.c_uint64 * 4).from_address(address))


def _word(builder: Any, frame: Any, slot: Any, offset: int = 0) -> Any:
    return builder.load(builder.gep(frame, [builder.add(slot, _WORD(offset))]))


@intrinsic
def real(_: Any, frame: Any, slot: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(_word(builder, *args), ir.DoubleType())

    return types.float64(frame, types.int64), generate


@intrinsic
def pointer(_: Any, frame: Any, slot: Any, dtype: Any) -> Any:
    """An array argument without its length: indexing it compiles faster."""
    result = types.CPointer(dtype.dtype)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(_word(builder, *args[:2]), context.get_value_type(result))

    return result(frame, types.int64, dtype), generate


@intrinsic
def array(_: Any, frame: Any, slot: Any, dtype: Any) -> Any:
    result = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view = context.make_array(result)(context, builder)
        data = builder.inttoptr(_word(builder, *args[:2]), view.data.type)
        itemsize = _WORD(dtype.dtype.bitwidth // 8)
        length = _word(builder, args[0], args[1], 1)
        populate_array(view, data, [length], [itemsize], itemsize, None)
        return view._getvalue()

    return result(frame, types.int64, dtype), generate


@intrinsic(prefer_literal=True)
def record(_: Any, frame: Any, slot: Any, names: Any) -> Any:
    """An array of reals, as a record with one field for each of the words in `names`."""
    result = from_dtype(np.dtype([(name, float) for name in names.literal_value.split()], True))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(_word(builder, *args[:2]), context.get_value_type(result))

    return result(frame, types.int64, names), generate


@intrinsic
def generator(_: Any, frame: Any, slot: Any) -> Any:
    result = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits_type = types.NumPyRandomBitGeneratorType("bit_generator")
        bits = cgutils.create_struct_proxy(bits_type)(context, builder)
        for offset, field in enumerate(_GENERATOR_FIELDS):
            setattr(bits, field, _word(builder, args[0], args[1], offset))
        rng = cgutils.create_struct_proxy(result)(context, builder)
        rng.bit_generator = bits._getvalue()
        return rng._getvalue()

    return result(frame, types.int64), generate


@intrinsic
def call(_: Any, handle: Any, element: Any, value: Any) -> Any:
    """Call the routine behind a handle."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        frame = builder.inttoptr(args[0], _WORD.as_pointer())
        kind = ir.FunctionType(ir.DoubleType(), [frame.type, _WORD, ir.DoubleType()])
        return builder.call(
            builder.inttoptr(builder.load(frame), kind.as_pointer()), [frame, *args[1:]]
        )

    return types.float64(types.int64, types.int64, types.float64), generate


@intrinsic
def select(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, without a branch."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(*args)

    kind = a if a == b and a in (types.uint8, types.uint32) else types.float64
    return kind(types.boolean, kind, kind), generate


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return word(word), generate
