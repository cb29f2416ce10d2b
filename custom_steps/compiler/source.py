"""Write a routine's source, line by line, and collect the arguments of its frame."""

import contextlib
import itertools
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba.extending import is_jitted

from custom_steps.compiler.routines import (
    GENERATOR,
    STATUS,
    Argument,
    Buffer,
    Bundle,
    Record,
    Routine,
    Storage,
)
from custom_steps.kernels import frames
from custom_steps.symbolic.expressions import Array, Axis, Variable

# Loops this short are worth unrolling, at the price of new code for each length.
LONGEST_LITERAL = 8

# The routine's own parameters. A step's routine is told through the first whether it is tuning.
ELEMENT = TUNING = "element"
VALUE = "value"

type Operand = Argument | Bundle | str  # Text stands for itself.


@dataclass
class Scope:
    """A block of source, with the axes that it binds and the variables that change inside it."""

    repeats: float = 1
    axes: dict[Axis, str] = field(default_factory=dict)
    writes: set[Variable] = field(default_factory=set)
    has_called: bool = False  # Whether a kernel has run in it, which may change any variable.
    ragged: bool = False
    lines: list[str] = field(default_factory=list)
    known: dict[Any, str] = field(default_factory=dict)

    @property
    def vectorisable(self) -> bool:
        return self.repeats >= 12 and not self.writes


class Source:
    def __init__(self) -> None:
        self.scopes = [Scope()]
        self._prologue: list[str] = []
        self._arguments: list[Argument] = []
        self._foreign: list[Any] = []
        self._slots = 1
        self._names: dict[Hashable, str] = {}
        self._counter = itertools.count()

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self._counter)}"

    def line(self, text: str) -> None:
        self.scopes[-1].lines.append(text)

    def let(self, text: str) -> str:
        name = self.fresh("t")
        self.line(f"{name} = {text}")
        return name

    @contextlib.contextmanager
    def block(
        self, header: str, writes: Collection[Variable] = (), repeats: float = 1
    ) -> Iterator[None]:
        """An indented block. What depends on `writes` is not moved out of it."""
        self.scopes.append(Scope(repeats, writes=set(writes)))
        yield
        body = self.scopes.pop().lines or ["pass"]
        self.scopes[-1].lines += [f"{header}:", *(f"    {line}" for line in body)]

    @contextlib.contextmanager
    def loop(
        self, axis: Axis, writes: Collection[Variable] = (), *, backwards: bool = False
    ) -> Iterator[str]:
        if axis.size == 1:
            self.bind(axis, "0")
            yield "0"
            return
        index, count = self.fresh("i"), self.count(axis.size)
        span = f"{count} - 1, -1, -1" if backwards else count
        with self.block(f"for {index} in range({span})", writes, axis.size):
            self.bind(axis, index)
            yield index

    @contextlib.contextmanager
    def loops(self, axes: Iterable[Axis]) -> Iterator[None]:
        with contextlib.ExitStack() as nest:
            for axis in axes:
                nest.enter_context(self.loop(axis))
            yield

    def bind(self, axis: Axis, index: str) -> None:
        self.scopes[-1].axes[axis] = index

    def count(self, number: int) -> str:
        return str(number) if 0 <= number <= LONGEST_LITERAL else self.argument(int(number))

    def pointer(self, data: Storage | Array) -> str:
        """A name to index `data` by."""
        return self._array("pointer", data)

    def array(self, data: Storage | Array) -> str:
        return self._array("array", data)

    def field(self, record: Record, name: str) -> str:
        return f"{self.pointer(record)}[{record.names.index(name)}]"

    def assign(self, record: Record, name: str, text: str) -> None:
        self.line(f"{self.field(record, name)} = {text}")

    def argument(self, value: Operand) -> str:
        """A name to pass `value` to a kernel by."""
        if isinstance(value, str):
            return value
        if isinstance(value, Bundle):
            return self.invocation(value.kind, *value.parts)
        if isinstance(value, Record):
            fetch = f"record(frame, {{}}, {' '.join(value.names)!r})"
            return self._add(value, fetch, frames.ARRAY_WORDS)
        if isinstance(value, Variable | Buffer | np.ndarray):
            return self.array(value)
        if value is GENERATOR:
            return self._add(value, "generator(frame, {})", frames.GENERATOR_WORDS)
        return self._add(
            int(value) if isinstance(value, bool) else value,
            "real(frame, {})" if isinstance(value, float) else "frame[{}]",
            1,
        )

    def invocation(self, kernel: Callable[..., Any] | str, *arguments: Operand) -> str:
        if not isinstance(kernel, str) and not kernel.__module__.startswith("custom_steps.kernels"):
            if not is_jitted(kernel):
                raise TypeError(f"compiled code can call {kernel.__name__} only under numba.njit")
            kernel = self.foreign(kernel)
        elif not isinstance(kernel, str):
            kernel = f"{kernel.__module__.rpartition('.')[2]}.{kernel.__name__}"
        return f"{kernel}({', '.join(map(self.argument, arguments))})"

    def foreign(self, value: Any) -> str:
        """A name for a Numba function or a class that is not one of our kernels."""
        self._foreign.append(value)
        return f"foreign{len(self._foreign) - 1}"

    def routine(self, result: str = "0.0") -> Routine:
        (scope,) = self.scopes
        lines = [*scope.lines, f"return {result}"]
        if self._foreign:  # A user's function may raise, which would otherwise pass unnoticed.
            fault = f"faults.report({self.argument(STATUS)}, faults.USER_EXCEPTION)"
            lines = [
                "try:",
                *(f"    {line}" for line in lines),
                "except Exception:",
                f"    {fault}",
            ]
            lines.append("return 0.0")
        body = "".join(f"    {line}\n" for line in [*self._prologue, *lines])
        return Routine(
            f"def routine(frame, {ELEMENT}, {VALUE}):\n{body}",
            tuple(self._arguments),
            tuple(self._foreign),
        )

    def _array(self, kind: str, data: Storage | Array) -> str:
        dtype = np.dtype(data.dtype)
        key = kind, id(data) if isinstance(data, np.ndarray) else data
        if key not in self._names:
            self._names[key] = self._add(data, f"{kind}(frame, {{}}, {dtype})", frames.ARRAY_WORDS)
        return self._names[key]

    def _add(self, value: Argument, fetch: str, words: int) -> str:
        name = self.fresh("a")
        self._prologue.append(f"{name} = {fetch.format(self._slots)}")
        self._arguments.append(value)
        self._slots += words
        return name
