"""Read and write the variables that `kernels.packing` stores in a form of their own."""

from abc import abstractmethod
from typing import TypeGuard

from custom_steps.compiler.routines import Storage
from custom_steps.compiler.tabulation import Tabulation
from custom_steps.kernels import packing
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ONE, Expr, Read, Variable


class Precision(Tabulation):
    @abstractmethod
    def elementary(self, function: str) -> str:
        """The name of the quickest version of a function, at this point of the code."""

    def stored(self, expr: Expr, like: Storage) -> str:
        """A name for a value in the form in which `like` holds it."""
        if not isinstance(like, Variable) or not like.packing:
            return self.value(expr)
        if _is_packed(expr) and expr.variable.packing == like.packing:
            return self._raw(expr)
        name, kind = self.let(self.value(expr)), _kind(like)
        with self.block(f"if not packing.is_ordinary({name}, {kind})", writes=expr.variables):
            gap = alg.subtract(ONE, expr) if like.packing == packing.UNIT else ONE
            logs = self.values(_log(expr), _log(gap))
            self.line(f"{name} = {self.invocation(packing.refined, name, kind, *logs)}")
        return name

    def _unpacked(self, expr: Expr) -> str | None:
        """Source for x, 1 - x or the logarithm of either, if x is packed."""
        inner = expr.args[0] if expr.op == "log" else expr
        if _is_packed(inner):
            s, kind = self._raw(inner), _kind(inner.variable)
            if inner is expr:
                return f"packing.natural({s}, {kind})"
            return f"packing.log({s}, {kind}, {self.elementary('log')}({self.value(inner)}))"
        if inner.op != "add" or inner.args[0] != ONE or len(inner.args) > 2:
            return None
        x = alg.negate(inner.args[1])
        if not (_is_packed(x) and x.variable.packing == packing.UNIT):
            return None
        s = self._raw(x)
        if inner is expr:
            return f"packing.gap({s})"
        return f"packing.log_gap({s}, {self.elementary('log1p')}(packing.gap_argument({s})))"

    def _raw(self, read: Read) -> str:
        return self.let(f"{self.pointer(read.variable)}[{self.position(read.position)}]")


def _is_packed(expr: Expr) -> TypeGuard[Read]:
    return isinstance(expr, Read) and isinstance(expr.source, Variable) and expr.source.packing > 0


def _kind(variable: Variable) -> str:
    return f"int64({variable.packing})"


def _log(expr: Expr) -> Expr:
    if expr.op == "where":
        return alg.where(expr.args[0], *map(_log, expr.args[1:]))
    return alg.log(expr)
