"""Routines, and the memory that they run on."""

import copy
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from custom_steps.compiler import namespace
from custom_steps.kernels import faults, frames, jit, scheduling
from custom_steps.symbolic.expressions import Array, Variable


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array that each chain has its own copy of."""

    size: int
    dtype: DTypeLike = np.float64
    initial: ArrayLike = 0


@dataclass(frozen=True, eq=False)
class Record(Buffer):
    """A kernel's named state. Kernels read and set its fields, each of which is a real."""

    names: tuple[str, ...] = ()

    @staticmethod
    def of(state: Any) -> Record:
        """`state` is a dataclass with the starting values."""
        return Record(len(vars(state)), initial=list(vars(state).values()), names=(*vars(state),))


class Bundle:
    """Arguments that a kernel takes as one named tuple, of the class `kind`."""

    def __init__(self, kind: Any, **parts: Argument | Bundle) -> None:
        self.kind, self.parts = kind, [parts[name] for name in kind._fields]

    @staticmethod
    def of_vectors(kind: Any, size: int, **others: Argument | Bundle) -> Bundle:
        """Each part that is not given is a new buffer of the size."""
        return Bundle(kind, **{name: Buffer(size) for name in kind._fields} | others)


type Storage = Variable | Buffer

STATUS = Buffer(1, np.int64)
LEDGER = Record.of(scheduling.Ledger())
RNG = Buffer(4, np.uint64)  # The chain's generator, as kernels step it themselves.


class _Generator:
    """The same generator, as Numba's version of NumPy's."""


GENERATOR = _Generator()


@dataclass(frozen=True, eq=False)
class Routine:
    """Generated source. Data and sizes are arguments, so the source serves any data of its form."""

    source: str
    arguments: tuple[Argument, ...]
    foreign: tuple[Any, ...] = ()
    seldom: bool = False  # Many runs never call it, so it is compiled only when one does.

    def lazily(self) -> Routine:
        return replace(self, seldom=True)

    def walk(self) -> Iterator[Argument]:
        """This routine, then its arguments and theirs."""
        yield self
        for argument in self.arguments:
            if isinstance(argument, Routine):
                yield from argument.walk()
            else:
                yield argument

    def variables(self) -> Iterator[Variable]:
        """The variables that this routine, or one that it calls, reads or writes."""
        for argument in self.walk():
            if isinstance(argument, Variable):
                yield argument
            elif isinstance(argument, Callback):
                yield from argument.reads

    @property
    def calls_python(self) -> bool:
        return any(isinstance(argument, Callback) for argument in self.walk())


@dataclass(frozen=True, eq=False)
class Callback:
    """Python code that compiled code can call. `bind` makes the function for one chain."""

    bind: Callable[[Memory], Callable[[int], None]]
    reads: tuple[Variable, ...] = ()


type Argument = Storage | Routine | Callback | _Generator | Array | int | float

_MESSAGES = {
    faults.NOT_A_NUMBER: "a draw is NaN or infinite, so its distribution is invalid or improper",
    faults.OUTSIDE_SUPPORT: "a new value is one that the model does not allow",
    faults.BAD_INDEX: "an index is out of range",
    faults.NO_POSSIBLE_VALUE: "the density is zero or NaN, so the state is impossible",
    faults.IMPROPER: "the full conditional is improper: check for flat priors that no data inform",
    faults.BEYOND_LIMIT: (
        "a draw of {} is beyond the limit on values (1e300 for reals, 2^53 for integers, 1e96 for "
        "the logarithm of a positive value): the posterior may be improper, or a prior too vague"
    ),
    faults.ROUNDED: (
        "a value is within 1e-300 of 0 or 1e-16 of 1, where its natural form loses the precision "
        "that its parents need. Keep its default transform, and leave it to cs.Gibbs, cs.Slice or "
        "the automatic plan"
    ),
    faults.BAD_PROPOSAL: (
        "the log Hastings ratio is NaN or plus infinity, or an integer was proposed a fraction"
    ),
    faults.WRONG_SHAPE: "the function returned a value of another shape than the variable's",
    faults.USER_EXCEPTION: "the function raised an exception; remove numba.njit to see it",
}


class Memory:
    """All of one chain's state: values, tuning, scratch space and its generator."""

    def __init__(self, seed: Any, tune: int = 0, draws: int = 0) -> None:
        self.generator = np.random.Generator(np.random.SFC64(seed))
        self.tune, self.draws = tune, draws
        self.arrays: dict[Storage, Array] = {RNG: frames.generator_words(self.generator)}
        # Python objects that callbacks keep, each with a `sampling_state` as PyMC's steps have.
        self.stateful: list[Any] = []
        self.seconds_compiling = 0.0  # While running.
        self._exception: BaseException | None = None
        self._status, self._eldest = self[STATUS], weakref.proxy(self)
        self._begin()

    def _begin(self) -> None:
        self._frames: dict[Routine | Callback, frames.Frame] = {}
        self.record(LEDGER).tuning_sweeps = self.tune

    def sibling(self, *shared: Storage) -> Memory:
        """More memory for the same chain, sharing its generator, its faults and some arrays."""
        other = copy.copy(self)
        other.arrays = {storage: self[storage] for storage in (RNG, STATUS, *shared)}
        other._begin()
        return other

    def record(self, record: Record) -> Any:
        """A view with the record's fields as attributes."""
        return self[record].view([(name, float) for name in record.names]).view(np.recarray)[0]

    def __getitem__(self, storage: Storage) -> Array:
        if storage not in self.arrays:
            buffer = storage if isinstance(storage, Buffer) else Buffer(storage.size, storage.dtype)
            self.arrays[storage] = _own_cache_lines(buffer)
        return self.arrays[storage]

    def link(self, routine: Routine | Callback, *, lazily: bool = False) -> frames.Frame:
        if routine not in self._frames:
            if isinstance(routine, Callback):
                frame = frames.Frame(self._guarded(partial(_without_result, routine.bind(self))))
            else:
                frame = self._link_routine(routine, lazily or routine.seldom)
            self._frames[routine] = frame
        return self._frames[routine]

    def _link_routine(self, routine: Routine, lazily: bool) -> frames.Frame:
        def address() -> int:
            return jit.address_of(routine.source, vars(namespace), routine.foreign)

        def compile_and_call(element: int, value: float) -> float:
            started = time.thread_time()
            frame.redirect(address())
            self._eldest.seconds_compiling += time.thread_time() - started
            return frame(element, value)

        arguments = [self._resolve(argument, lazily) for argument in routine.arguments]
        frame = frames.Frame(self._guarded(compile_and_call) if lazily else address(), arguments)
        return frame

    def _resolve(self, argument: Argument, lazily: bool) -> frames.Argument:
        if isinstance(argument, Variable | Buffer):
            return self[argument]
        if isinstance(argument, Routine | Callback):
            return self.link(argument, lazily=lazily)
        return self.generator if isinstance(argument, _Generator) else argument

    def _guarded(self, function: Callable[[int, float], float]) -> Callable[[int, float], float]:
        def guarded(element: int, value: float) -> float:
            try:
                return 0.0 if self._status[0] else function(element, value)
            except BaseException as exception:  # It cannot pass through compiled code.
                self._eldest._exception, self._status[0] = exception, faults.PYTHON_EXCEPTION
                return 0.0

        return guarded

    def raise_fault(self, doing: str) -> None:
        """Raise the fault that a routine reported, if any, as having happened while `doing`."""
        if not (fault := int(self._status[0])):
            return
        self._status[0] = 0
        if fault == faults.PYTHON_EXCEPTION and self._exception is not None:
            self._exception.add_note(f"while {doing}")
            raise self._exception
        error = IndexError if fault == faults.BAD_INDEX else ValueError
        raise error(f"while {doing}, {_MESSAGES[fault].format(self._at_a_limit())}")

    def _at_a_limit(self) -> str:
        variables = ((x, v) for x, v in self.arrays.items() if isinstance(x, Variable))
        names = (x.name for x, v in variables if np.isin(abs(v), faults.LIMITS).any())
        return next(names, "it")


def _without_result(function: Callable[[int], None], element: int, _: float) -> float:
    function(element)
    return 0.0


def _own_cache_lines(buffer: Buffer) -> Array:
    """Chains on different cores would slow each other down if their small arrays shared a line."""
    margin = 64 // np.dtype(buffer.dtype).itemsize
    array = np.zeros(buffer.size + 2 * margin, buffer.dtype)[margin : margin + buffer.size]
    array[:] = buffer.initial
    return array
