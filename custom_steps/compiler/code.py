"""Emit expressions as loops of scalar code.

Each value is computed once, in the outermost block where it is fixed.
"""

import contextlib
import inspect
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from custom_steps.compiler.array_functions import in_python
from custom_steps.compiler.precision import Precision
from custom_steps.compiler.routines import (
    Buffer,
    Callback,
    Routine,
    Storage,
)
from custom_steps.compiler.source import ELEMENT, VALUE, Operand
from custom_steps.compiler.tabulation import VECTORISABLE, is_long, is_long_sum, is_test
from custom_steps.kernels import loop
from custom_steps.kernels.special import LARGEST_TERMS
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import (
    ONE,
    Apply,
    Array,
    ArrayFunction,
    Assignment,
    Axis,
    Bins,
    Computed,
    Const,
    Expr,
    Flat,
    Read,
    Recurrence,
    Total,
    Variable,
    digest_array,
    unique,
)
from custom_steps.symbolic.operations import IDENTITIES, OPERATIONS

_transposed_tables: WeakValueDictionary[Hashable, Array] = WeakValueDictionary()

_LITERALS = {0.0, 0.5, 1.0, 2.0}
_ORDERS = {"max": ">", "min": "<"}
_POWERS = {
    2: "{0} * {0}",
    -1: "1.0 / {0}",
    -2: "1.0 / ({0} * {0})",
    0.5: "math.sqrt({0})",
    -0.5: "1.0 / math.sqrt({0})",
}


class Code(Precision):
    """A routine being written."""

    is_density = False  # Whether its result decides between trial values.

    def value(self, expr: Expr) -> str:
        return self.values(expr)[0]

    def values(self, *exprs: Expr) -> list[str]:
        """Names for the expressions' values, as floats. Their sums over one axis share a loop."""
        self._emit_sums(exprs)
        return [self._real(expr) for expr in exprs]

    def test(self, expr: Expr) -> str:
        """A name for whether the expression is other than zero."""
        self._emit_sums([expr])
        return self._boolean(expr)

    def accumulate(self, storage: Storage, index: str, text: str) -> None:
        self.line(f"{self.pointer(storage)}[{index}] += {text}")
        self.changed(storage)

    def fill(self, storage: Storage, flat: Flat, offset: int | str = 0) -> None:
        """Write a whole array, which must not itself read the storage."""
        if flat.axis.size:
            with self.loop(flat.axis) as index:
                at = index if offset == 0 else f"{self.argument(offset)} + {index}"
                self.store(storage, at, self.stored(flat.value, storage))

    def call(self, kernel: Callable[..., Any] | str, *arguments: Operand) -> str:
        """Call a kernel, which may change any variable, and return a name for its result."""
        result = self.let(self.invocation(kernel, *arguments))
        self._forget(lambda _: True)
        for scope in self.scopes:
            scope.has_called = True
        return result

    def run(self, routine: Routine | Callback, element: str = "0") -> str:
        return self.call("call", routine, element, "0.0")

    def result(self, routine: Routine, element: str = "0") -> str:
        """Source for what a routine returns."""
        return self.invocation("call", routine, element, "0.0")

    # Values.

    def _real(self, expr: Expr) -> str:
        name = self._name(expr)
        return f"float64({name})" if is_test(expr) else name

    def _boolean(self, expr: Expr) -> str:
        name = self._name(expr)
        return name if is_test(expr) else f"({name} != 0.0)"

    def _name(self, expr: Expr) -> str:
        if (number := alg.number(expr)) is not None and abs(number) in _LITERALS:
            return repr(number) if number >= 0 else f"({number})"
        return self._once(expr, expr.loops, lambda: self._emit(expr))

    def _emit(self, expr: Expr) -> str:
        if isinstance(expr, Const):
            if not expr.axes:
                return self.argument(float(expr.values))
            # Short loops are unrolled, and the innermost of the rest should run along the memory.
            axes = sorted(
                expr.axes,
                key=lambda x: (is_long(x), self._depth(x.loops, frozenset())),
            )
            table = self.pointer(_laid_out(expr.aligned(axes)))
            return self.let(f"{table}[{self.flat_index(axes)}]")
        if isinstance(expr, Read):
            if natural := self._unpacked(expr):
                return self.let(natural)
            element = f"{self._array_of(expr.source)}[{self.position(expr.position)}]"
            return self.let(element if expr.source.dtype is float else f"float64({element})")
        if (tabulated := self._tabulate(expr)) is not None:
            return tabulated
        if isinstance(expr, Total):
            return self._emit_totals([expr])[0]
        return self.let(self._unpacked(expr) or self._spell(expr))

    def _spell(self, expr: Expr) -> str:
        op, args = expr.op, expr.args
        source = OPERATIONS[op].source
        if op in ("and", "or"):
            return source.join(map(self._boolean, args))
        if op == "gammaln":
            return self._log_gamma(args[0])
        if op == "mul" and (gate := _gate_of(expr)) is not None:
            rest = alg.mul(*(arg for arg in args if arg != gate))
            return f"select({self._boolean(gate)}, {self._real(rest)}, 0.0)"
        if op == "add" and len(args) == 2:
            (c, a), (d, b) = map(alg.split_coefficient, args)
            # The algebra multiplies c (a - b) out, and a fused multiply-add would then miss a = b.
            if alg.number(c) not in (None, 1, -1) and alg.negate(c) == d and c.finite:
                return f"{self._real(c)} * ({self._real(a)} - {self._real(b)})"
        if op in ("add", "mul"):
            return source.join(map(self._real, _grouped(expr)))
        if op in _ORDERS and not args[0].may_be_nan:
            source = f"select({{0}} {_ORDERS[op]} {{1}}, {{0}}, {{1}})"
        if op == "where":
            return source.format(self._boolean(args[0]), *map(self._real, args[1:]))
        if op == "power" and (exponent := alg.number(args[1])) in _POWERS:
            return _POWERS[exponent].format(self._real(args[0]))
        if op == "power" and args[0].bounds.low < 0 and not args[1].integer:
            source = OPERATIONS["raised"].source
        if op == "log" and ONE in alg.terms(args[0]):
            op, args, source = "log1p", (alg.subtract(args[0], ONE),), "math.log1p({})"
        op = "log" if op == "log_shares" else op
        if op in VECTORISABLE and self.scopes[-1].vectorisable:
            source = f"simd.{op}({', '.join(['{}'] * len(args))})"
        return source.format(*map(self._real, args))

    def _log_gamma(self, x: Expr) -> str:
        module = "simd" if self.scopes[-1].vectorisable and x.bounds.low >= 0 else "special"
        value = f"{module}.gammaln({self._real(x)})"
        if not self.is_density or _is_large_data(alg.terms(x)[0]):
            return value
        # Huge ones leave only rounding errors where they cancel, as they do inside a mixture.
        return f"select({self._real(x)} < {10 * LARGEST_TERMS}, {value}, math.nan)"

    def elementary(self, function: str) -> str:
        return f"{'simd' if self.scopes[-1].vectorisable else 'math'}.{function}"

    # Sums.

    def _emit_sums(self, exprs: Sequence[Expr]) -> None:
        """Emit the outermost sums in some expressions, a loop for each set of rows."""
        self._split_loop(exprs)
        totals: dict[Hashable, list[Total]] = {}
        bins: dict[Hashable, list[Bins]] = {}
        exprs = [expr for expr in exprs if expr not in self.scopes[-1].known]
        for node in unique(n for expr in exprs for n in expr.walk(lambda n: isinstance(n, Apply))):
            if isinstance(node, Total) and all(axis.selector is None for axis in node.axes):
                depth = self._depth(node.loops, node.variables)
                totals.setdefault((depth, node.axis, node.groups, node.group), []).append(node)
            elif isinstance(node, Read) and isinstance(source := node.source, Bins):
                bins.setdefault((self._depth((), source.variables), source.axis), []).append(source)
        for alike in totals.values():
            self._together(alike, alike[0].loops, self._emit_totals)
        for sources in bins.values():
            self._together(sources, (), self._emit_bins)

    def _together[T: (Total, Bins)](
        self, sums: list[T], loops: Sequence[Axis], emit: Callable[[Sequence[T]], list[str]]
    ) -> None:
        depth = self._depth(loops, sums[0].variables)
        known = self.scopes[depth].known
        if len(new := unique(item for item in sums if item not in known)) > 1:
            with self._outside(depth):
                known.update(zip(new, emit(new), strict=True))

    def _emit_totals(self, totals: Sequence[Total]) -> list[str]:
        names = {total: self.let(self._start(total)) for total in totals}
        # Many logarithms are summed more quickly as the logarithms of a few products.
        products = {total: Buffer(total.axis.size) for total in totals if _is_log_product(total)}
        with self._rows(totals[0]):
            self._emit_sums([total.body for total in totals])
            for total, name in names.items():
                if total in products:
                    row = self.flat_index([total.axis])
                    self.store(products[total], row, self._real(total.body.args[0]))
                else:
                    self.line(f"{name} = {self._folded(total, name)}")
        for total, shares in products.items():
            names[total] = self.let(self.invocation("simd.sum_of_logs", shares))
        return [f"float64({name})" if _is_count(total) else name for total, name in names.items()]

    def _folded(self, total: Total, so_far: str) -> str:
        source = OPERATIONS[total.fold].source
        if _is_count(total):
            return f"int32({so_far} + {self._boolean(total.body)})"
        if "{" in source:
            return source.format(so_far, self._real(total.body))
        return f"{so_far}{source}{(self._boolean if is_test(total) else self._real)(total.body)}"

    def _start(self, total: Total) -> str:
        identity = IDENTITIES[total.fold]
        if is_test(total):
            return str(bool(identity))
        return "int32(0)" if _is_count(total) else self._real(Const(identity))

    @contextlib.contextmanager
    def _rows(self, total: Total) -> Iterator[None]:
        if total.groups is None or total.group is None:
            with self.loop(total.axis):
                yield
            return
        starts, members = total.groups.starts, total.groups.rows
        group, table, index = (
            self.let(self.position(total.group)),
            self.pointer(starts),
            self.fresh("i"),
        )
        header = f"for {index} in range({table}[{group}], {table}[{group} + 1])"
        with self.block(header, repeats=members.size / (starts.size - 1)):
            self.scopes[-1].ragged = True
            in_order = np.array_equal(members, np.arange(members.size))
            row = (
                index
                if in_order
                else self.let(f"{self.pointer(members.astype(np.int32))}[{index}]")
            )
            self.bind(total.axis, row)
            yield

    def _array_of(self, source: Any) -> str:
        if isinstance(source, Variable):
            return self.pointer(source)
        if isinstance(source, Bins):
            return self._once(source, (), lambda: self._emit_bins([source])[0])
        return self._once(source, (), lambda: self._emit_computed(source))

    def _emit_bins(self, sources: Sequence[Bins]) -> list[str]:
        names = [self.pointer(Buffer(bins.size)) for bins in sources]
        with self.loop(Axis(sources[0].size)) as index:
            for name in names:
                self.line(f"{name}[{index}] = 0.0")
        with self.loop(sources[0].axis):
            bodies = self.values(*(bins.body for bins in sources))
            for name, bins, body in zip(names, sources, bodies, strict=True):
                self.line(f"{name}[{self.position(bins.target)}] += {body}")
        return names

    def _emit_computed(self, source: Computed) -> str:
        result, inputs = Buffer(source.size), [Buffer(flat.axis.size) for flat in source.arguments]
        for buffer, flat in zip(inputs, source.arguments, strict=True):
            self.fill(buffer, flat)
        self.apply(source.function, result, inputs, *(flat.shape for flat in source.arguments))
        return self.pointer(result)

    def apply(
        self,
        function: ArrayFunction,
        result: Storage,
        inputs: Sequence[Storage],
        *shapes: tuple[int, ...],
    ) -> None:
        """Compute an array function, which may overwrite its inputs."""
        if compiled := function.recurrence or function.subroutine:
            for own, given in zip(compiled.arguments, inputs, strict=True):
                self.line(self.invocation(loop.copy, own, given))
        if function.kernel:
            self.line(self.invocation(function.kernel, result, shapes[0][-1], *inputs))
        elif function.subroutine:
            self.store(result, "0", self.result(function.subroutine.routine))
        elif recurrence := function.recurrence:
            self.line(self.result(_recurrence_routine(recurrence)))
            self.line(self.invocation(loop.copy, result, recurrence.history))
        else:
            self.line(
                self.invocation("call", in_python(function, inputs, shapes, result), "0", "0.0")
            )
        self.changed(result)


def _recurrence_routine(recurrence: Recurrence) -> Routine:
    code = Code()

    def assign(assignments: Sequence[Assignment]) -> None:
        for x in assignments:
            with code.loop(x.axes[-1]):
                code.store(recurrence.history, code.position(x.at), code.value(x.value))

    assign(recurrence.starts)
    with code.loop(recurrence.time, writes=[recurrence.history]):
        assign(recurrence.steps)
    return code.routine()


def kernel_routine(kernel: Callable[..., Any], *arguments: Operand) -> Routine:
    """A kernel's call as a routine of its own, which is then compiled once for all models."""
    code = Code()
    call = code.invocation(kernel, *arguments)
    if inspect.signature(kernel).return_annotation not in (None, "None"):
        return code.routine(f"float64({call})")
    code.line(call)
    return code.routine()


def in_turn(routines: Sequence[Routine]) -> Routine:
    """Runs some routines on its own element, and returns the sum of their results.

    Numba's time grows faster than a routine's length, and like routines are compiled only once. So
    work for each of many variables is best written as a routine for each.
    """
    if len(routines) == 1:
        return routines[0]
    return Routine(
        f"def routine(frame, {ELEMENT}, {VALUE}):\n"
        "    total = 0.0\n"
        "    for k in range(frame[1]):\n"
        f"        total += call(frame[2 + k], {ELEMENT}, {VALUE})\n"
        "    return total\n",
        (len(routines), *routines),
    )


def _laid_out(table: Array) -> Array:
    """The table in C order. Loops that read the same large one share a copy of it."""
    if table.flags.c_contiguous or not table.flags.f_contiguous:
        return np.ascontiguousarray(table)
    key = digest_array(table.T), table.shape
    if (copy := _transposed_tables.get(key)) is None:
        copy = _transposed_tables[key] = np.ascontiguousarray(table)
    return copy


def _is_large_data(term: Expr) -> bool:
    """Then it is no sign of a chain that has run off."""
    return alg.is_data(term) and term.bounds.high > LARGEST_TERMS


def _is_count(total: Total) -> bool:
    return total.fold == "add" and is_test(total.body)


def _gate_of(product: Expr) -> Expr | None:
    """A factor of 0 or 1 that must switch off the rest even where that overflows."""
    gate = next((arg for arg in product.args if arg.binary and arg.variables), None)
    risky = any(node.op in ("exp", "gammaln", "digamma") for node in product.walk())
    return gate if risky and not any(arg.may_be_nan for arg in product.args) else None


def _is_log_product(total: Total) -> bool:
    return is_long_sum(total) and total.body.op == "log_shares"


def _grouped(expr: Expr) -> list[Expr]:
    """The operands of a sum or product, those that vary alike joined to be hoisted together."""
    groups: dict[frozenset[Axis], list[Expr]] = {}
    for arg in expr.args:
        groups.setdefault(frozenset(arg.axes), []).append(arg)
    if len(groups) == 1:
        return list(expr.args)
    return [
        group[0] if len(group) == 1 else Apply(expr.op, group, expr.bounds, integer=False)
        for group in sorted(groups.values(), key=lambda group: len(group[0].axes))
    ]
