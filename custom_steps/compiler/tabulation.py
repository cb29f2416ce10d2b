"""Values that are computed in a pass of their own, ahead of the loop that uses them.

That pays for a costly value with few distinct cases, such as `log(sigma[z])`, and for anything that
would keep the rest of a loop from being vectorised.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence

from custom_steps.compiler.placement import Placement, strides_of
from custom_steps.compiler.routines import (
    Buffer,
    Storage,
)
from custom_steps.compiler.source import LONGEST_LITERAL, Scope
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import (
    Apply,
    Axis,
    Expr,
    Read,
    Total,
    is_plain,
    unique,
)
from custom_steps.symbolic.operations import OPERATIONS
from custom_steps.symbolic.rewriting import Substitution

_TESTS = {name for name, operation in OPERATIONS.items() if operation.is_test}
VECTORISABLE = {"exp", "log", "log1p", "softplus", "sigmoid", "logaddexp", "gammaln", "digamma"}


class Tabulation(Placement):
    @abstractmethod
    def values(self, *exprs: Expr) -> list[str]:
        """Names for the expressions' values, as floats."""

    def store(self, storage: Storage, index: str, text: str) -> None:
        self.line(f"{self.pointer(storage)}[{index}] = {text}")
        self.changed(storage)

    def _tabulate(self, expr: Expr) -> str | None:
        # Work on short runs of rows is quicker as one long, vectorised pass.
        gain = 0.99 if self.scopes[-1].ragged and expr.op in VECTORISABLE else 2
        if is_test(expr) or not _is_costly(expr):
            return None
        names = self._tables(_by_element(expr), 2) or self._tables([expr], gain)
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
        links = [n for n in nodes if n.op in VECTORISABLE and scope.axes.keys() & n.loops]
        if links and scope.ragged:
            apart = [expr for expr in exprs if not is_test(expr) and scope.axes.keys() & expr.loops]
        else:
            apart = [n for n in nodes if links and scope.vectorisable and _is_obstacle(n)]
        apart = [
            x for x in unique(apart) if x not in scope.known and set(x.axes) == set(scope.axes)
        ]
        if apart and (names := self._tables(apart, 0.99)):
            scope.known.update(zip(apart, names, strict=True))


def is_test(expr: Expr) -> bool:
    return (expr.fold if isinstance(expr, Total) else expr.op) in _TESTS


def is_long(axis: Axis) -> bool:
    return axis.size > LONGEST_LITERAL


def is_long_sum(expr: Expr) -> bool:
    return is_plain(expr) and is_long(expr.axis)


def _is_obstacle(expr: Expr) -> bool:
    """Whether a loop cannot be vectorised around this: an inner loop, or a scattered read."""
    return is_long_sum(expr) or (isinstance(expr, Read) and strides_of(expr.position) is None)


def _is_costly(expr: Expr) -> bool:
    work = [n for n in expr.walk(lambda n: isinstance(n, Apply)) if n.args and n.axes]
    return len(work) > 2 or any(
        isinstance(n, Total) or (OPERATIONS[n.op].costly and alg.split_power(n)[1] != 2)
        for n in work
    )


def _by_element(expr: Expr) -> list[Expr]:
    """`expr` over the elements that it reads, if only they vary much, as in log(sigma[group])."""
    nodes = expr.walk(lambda node: isinstance(node, Apply))
    moving = [n for n in nodes if not isinstance(n, Apply) and n.loops]
    leaves = [n for n in moving if any(map(is_long, n.loops))] or moving
    reads = [leaf for leaf in leaves if isinstance(leaf, Read) and leaf.position.static]
    if len(reads) < len(leaves) or len({read.position for read in reads}) != 1:
        return []
    element = Axis(int(reads[0].position.bounds.high) + 1, selector=reads[0].position)
    return [Substitution(nodes={read: Read(read.source, element.index) for read in reads})(expr)]
