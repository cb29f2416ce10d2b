"""Emit expressions as loops of scalar code.

Each value is computed once, in the outermost block where it is fixed. A costly value that takes
few distinct values inside a long loop, such as `log(sigma[z])`, is tabulated before the loop.
"""

from __future__ import annotations

import contextlib
import inspect
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from custom_steps.compiler.array_functions import in_python
from custom_steps.compiler.placement import Placement, strides_of
from custom_steps.compiler.routines import (
    Argument,
    Buffer,
    Callback,
    Routine,
    Storage,
)
from custom_steps.compiler.source import LONGEST_LITERAL, Scope
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import (
    ONE,
    Apply,
    Axis,
    Bins,
    Computed,
    Const,
    Expr,
    Flat,
    Read,
    Total,
    Variable,
    is_plain,
    unique,
)
from custom_steps.symbolic.operations import IDENTITIES, OPERATIONS
from custom_steps.symbolic.rewriting import Substitution

_TESTS = {"and", "or", "lt", "le", "eq", "ne"}
_VECTORISABLE = {"exp", "log", "log1p", "softplus", "sigmoid"}
_LITERALS = {0.0, 0.5, 1.0, 2.0}
_POWERS = {
    2: "{0} * {0}",
    -1: "1.0 / {0}",
    -2: "1.0 / ({0} * {0})",
    0.5: "math.sqrt({0})",
    -0.5: "1.0 / math.sqrt({0})",
}


class Code(Placement):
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

    def store(self, storage: Storage, index: str, text: str) -> None:
        self.line(f"{self.pointer(storage)}[{index}] = {text}")
        self.changed(storage)

    def accumulate(self, buffer: Buffer, index: str, text: str) -> None:
        self.line(f"{self.pointer(buffer)}[{index}] += {text}")

    def fill(self, storage: Storage, flat: Flat, offset: int | str = 0) -> None:
        """Write a whole array, which must not itself read the storage."""
        if flat.axis.size:
            with self.loop(flat.axis) as index:
                at = index if offset == 0 else f"{self.argument(offset)} + {index}"
                self.store(storage, at, self.value(flat.value))

    def call(self, kernel: Callable[..., Any] | str, *arguments: Argument | str) -> None:
        """Call a kernel, which may change any variable."""
        self.line(self.invocation(kernel, *arguments))
        self._forget(lambda _: True)

    def run(self, routine: Routine | Callback, element: str = "0") -> None:
        self.call("call", routine, element, "0.0")

    def result(self, routine: Routine, element: str = "0") -> str:
        """Source for what a routine returns."""
        return self.invocation("call", routine, element, "0.0")

    # Values.

    def _real(self, expr: Expr) -> str:
        name = self._name(expr)
        return f"float64({name})" if _is_test(expr) else name

    def _boolean(self, expr: Expr) -> str:
        name = self._name(expr)
        return name if _is_test(expr) else f"({name} != 0.0)"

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
                key=lambda x: (x.size > LONGEST_LITERAL, self._depth(x.loops, frozenset())),
            )
            table = self.pointer(np.ascontiguousarray(expr.aligned(axes)))
            return self.let(f"{table}[{self.flat_index(axes)}]")
        if isinstance(expr, Read):
            element = f"{self._array_of(expr.source)}[{self.position(expr.position)}]"
            return self.let(element if expr.source.dtype is float else f"float64({element})")
        if (tabulated := self._tabulate(expr)) is not None:
            return tabulated
        if isinstance(expr, Total):
            return self._emit_totals([expr])[0]
        return self.let(self._spell(expr))

    def _spell(self, expr: Expr) -> str:
        op, args = expr.op, expr.args
        source = OPERATIONS[op].source
        if op in ("and", "or"):
            return source.join(map(self._boolean, args))
        if op == "gammaln" and self.is_density:
            return f"special.gammaln_in_a_density({self._real(args[0])})"
        if op == "mul" and (gate := _gate_of_gammaln(expr)) is not None:
            rest = alg.mul(*(arg for arg in args if arg != gate))
            return f"select({self._boolean(gate)}, {self._real(rest)}, 0.0)"
        if op in ("add", "mul"):
            return source.join(map(self._real, _grouped(expr)))
        if op == "where":
            return source.format(self._boolean(args[0]), *map(self._real, args[1:]))
        if op == "power" and (exponent := alg.number(args[1])) in _POWERS:
            return _POWERS[exponent].format(self._real(args[0]))
        if op == "log" and ONE in alg.terms(args[0]):
            op, args, source = "log1p", (alg.subtract(args[0], ONE),), "math.log1p({})"
        op = "log" if op == "log_shares" else op
        if op in _VECTORISABLE and self.scopes[-1].vectorisable:
            source = f"simd.{op}({{}})"
        return source.format(*map(self._real, args))

    def _tabulate(self, expr: Expr) -> str | None:
        # Work on short runs of rows is quicker as one long, vectorised pass.
        gain = 0.99 if self.scopes[-1].ragged and expr.op in _VECTORISABLE else 2
        names = _is_costly(expr) and not _is_test(expr) and self._tables([expr], gain)
        return names[0] if names else None

    def _tables(self, exprs: Sequence[Expr], gain: float) -> list[str]:
        """Compute values ahead of the present loops, if those need each `gain` times or more."""
        axes = unique(axis for expr in exprs for axis in expr.axes)
        size = math.prod(axis.size for axis in axes)

        def is_repeated(scopes: Sequence[Scope]) -> bool:
            return gain * size <= math.prod(scope.repeats for scope in scopes)

        if not (axes and is_repeated(self.scopes)):
            return []
        plain = [Axis(axis.size) for axis in axes]
        renamed = Substitution({old: new.index for old, new in zip(axes, plain, strict=True)})
        entries = list(map(renamed, exprs))
        depth = self._depth((), frozenset().union(*(entry.variables for entry in entries)))
        if not is_repeated(self.scopes[depth + 1 :]):
            return []
        tables = [Buffer(size) for _ in exprs]
        with self._outside(depth), self.loops(plain):
            for table, value in zip(tables, self.values(*entries), strict=True):
                self.store(table, self.flat_index(plain), value)
        return [self.let(f"{self.pointer(table)}[{self.flat_index(axes)}]") for table in tables]

    def _split_loop(self, exprs: Sequence[Expr]) -> None:
        """Give their own pass to the parts of a loop's body that keep it from being vectorised."""
        scope = self.scopes[-1]
        nodes = unique(n for expr in exprs for n in expr.walk(lambda n: isinstance(n, Apply)))
        links = [n for n in nodes if n.op in _VECTORISABLE and scope.axes.keys() & n.loops]
        if links and scope.ragged:
            apart = [
                expr for expr in exprs if not _is_test(expr) and scope.axes.keys() & expr.loops
            ]
        else:
            apart = [n for n in nodes if links and scope.vectorisable and _is_obstacle(n)]
        apart = [
            x for x in unique(apart) if x not in scope.known and set(x.axes) == set(scope.axes)
        ]
        if apart and (names := self._tables(apart, 0.99)):
            scope.known.update(zip(apart, names, strict=True))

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
        return f"{so_far}{source}{(self._boolean if _is_test(total) else self._real)(total.body)}"

    def _start(self, total: Total) -> str:
        identity = IDENTITIES[total.fold]
        if _is_test(total):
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
        if (kernel := source.function.kernel) is not None:
            self.line(self.invocation(kernel, result, source.arguments[0].shape[-1], *inputs))
        else:
            self.line(self.invocation("call", in_python(source, inputs, result), "0", "0.0"))
        return self.pointer(result)


def kernel_routine(kernel: Callable[..., Any], *arguments: Argument | str) -> Routine:
    """A kernel's call as a routine of its own, which is then compiled once for all models."""
    code = Code()
    call = code.invocation(kernel, *arguments)
    if inspect.signature(kernel).return_annotation not in (None, "None"):
        return code.routine(f"float64({call})")
    code.line(call)
    return code.routine()


def _is_test(expr: Expr) -> bool:
    return (expr.fold if isinstance(expr, Total) else expr.op) in _TESTS


def _is_count(total: Total) -> bool:
    return total.fold == "add" and _is_test(total.body)


def _gate_of_gammaln(product: Expr) -> Expr | None:
    """A test that switches off a gammaln, which may then be NaN, as for a negative binomial."""
    gate = next(filter(_is_test, product.args), None)
    return gate if gate and any(node.op == "gammaln" for node in product.walk()) else None


def _is_obstacle(expr: Expr) -> bool:
    """Whether a loop cannot be vectorised around this: an inner loop, or a scattered read."""
    return _is_long_sum(expr) or (isinstance(expr, Read) and strides_of(expr.position) is None)


def _is_long_sum(expr: Expr) -> bool:
    return is_plain(expr) and expr.axis.size > LONGEST_LITERAL


def _is_log_product(total: Total) -> bool:
    return _is_long_sum(total) and total.body.op == "log_shares"


def _is_costly(expr: Expr) -> bool:
    work = [n for n in expr.walk(lambda n: isinstance(n, Apply)) if n.args and n.axes]
    return len(work) > 2 or any(
        isinstance(n, Total) or (OPERATIONS[n.op].costly and alg.split_power(n)[1] != 2)
        for n in work
    )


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
