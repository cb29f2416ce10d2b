"""Expressions as short text, for plans and error messages."""

import textwrap

from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import Bins, Computed, Const, Expr, Read, Total, Variable

_INFIX = {
    "add": " + ",
    "mul": " * ",
    "power": "^",
    "plus": " + ",
    "minus": " - ",
    "times": " * ",
    "over": " / ",
    "and": " and ",
    "or": " or ",
    "lt": " < ",
    "le": " <= ",
    "eq": " == ",
    "ne": " != ",
}
_DEEPEST = 6


def describe(expr: Expr) -> str:
    return textwrap.shorten(_text(expr, 0).replace("+ -", "- "), 90, placeholder=" ...")


def _text(expr: Expr, depth: int) -> str:
    if depth > _DEEPEST:
        return "..."
    if isinstance(expr, Const):
        value = alg.number(expr)
        return "data" + _subscript(expr, depth) if value is None else f"{value:.4g}"
    if isinstance(expr, Read):
        return _name(expr, depth) + _subscript(expr.position, depth)
    if isinstance(expr, Total):
        return f"{'sum' if expr.fold == 'add' else expr.fold}({_text(expr.body, depth + 1)})"
    if expr.op not in _INFIX:
        return f"{expr.op}({', '.join(_text(arg, depth + 1) for arg in expr.args)})"
    parts = [
        f"({_text(arg, depth + 1)})" if _binds_less(arg, expr) else _text(arg, depth + 1)
        for arg in expr.args
    ]
    text = _INFIX[expr.op].join(parts)
    return "-" + text.removeprefix("-1 * ") if text.startswith("-1 * ") else text


def _binds_less(inner: Expr, outer: Expr) -> bool:
    return inner.op in _INFIX and inner.op != "power" and (inner.op, outer.op) != ("mul", "add")


def _name(read: Read, depth: int) -> str:
    source = read.source
    if isinstance(source, Variable):
        return source.name
    if isinstance(source, Bins):
        return f"sum({_text(source.body, depth + 1)})"
    assert isinstance(source, Computed)
    return f"{source.function.name}({', '.join(_text(x, depth + 1) for x in source.inputs)})"


def _subscript(table: Const, depth: int) -> str:
    selectors = ", ".join(_text(selector, depth + 1) for selector in table.children)
    return f"[{selectors}]" if selectors else ""
