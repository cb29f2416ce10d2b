"""The BUGS language, as the JAGS 4 manual gives it, with WinBUGS's bounds."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import lark

from custom_steps.bugs.text import BugsError, Problem, as_typed, parse, read_text

DEEPEST = 100  # Brackets, operations or loops inside each other. A sum of many terms counts once.

_GRAMMAR = r"""
program: declarations [data] "model"i [NAME] ";"? block -> program
    | declarations block -> bare
declarations: ("var" declaration ("," declaration)* ";"?)*
declaration: NAME ["[" arguments "]"]
?data: "data" block
block: "{" (statement | ";")* "}"
?statement: "for" "(" NAME "in" either ")" (block | statement) -> loop
    | reference _GETS either -> logical
    | NAME "(" reference ")" _GETS either -> linked
    | reference "~" NAME "(" [arguments] ")" [bounds] -> stochastic
bounds: BOUNDS [either] "," [either] ")"
reference: NAME -> name
    | NAME "[" [either] ("," [either])* "]"
arguments: either ("," either)*

?either: both | either OR both -> binary
?both: denial | both AND denial -> binary
?denial: comparison | NOT denial -> unary
?comparison: sum | sum COMPARED sum -> binary
?sum: product | product ((PLUS | MINUS) product)+
?product: special | product (TIMES | OVER) special -> binary
?special: range | special SPECIAL range -> binary
?range: signed | signed COLON signed -> binary
?signed: power | (PLUS | MINUS) signed -> unary
?power: atom | atom POWER signed -> binary
?atom: NUMBER -> number | reference | NAME "(" arguments ")" -> call | "(" either ")"

_GETS.2: /<-|=(?!=)/
BOUNDS.2: /[TIC]\s*\(/
OR: "||"
AND: "&&"
NOT: "!"
COMPARED: /==|!=|<=|>=|<(?!-)|>/
PLUS: "+"
MINUS: "-"
TIMES: "*"
OVER: "/"
POWER.2: "^" | "**"
COLON: ":"
SPECIAL: /%[^%\s]*%/
NAME: /[A-Za-z][A-Za-z0-9._]*/
NUMBER: /(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?/
COMMENT.3: /#.*/ | /\/\*[\s\S]*?\*\//
%ignore COMMENT
%ignore /\s+/
"""

_INVERSES = {"log": "exp", "logit": "ilogit", "probit": "phi", "cloglog": "icloglog"}


@dataclass(frozen=True, eq=False)
class Reference:
    """A node or a loop's counter. A subscript that is None stands for a whole axis."""

    name: str
    subscripts: tuple[Expression | None, ...] | None = None
    depth: int = 0


@dataclass(frozen=True, eq=False)
class Call:
    """A function or an operator."""

    name: str
    arguments: tuple[Expression, ...]
    depth: int = 0


type Expression = float | Reference | Call


@dataclass(frozen=True)
class Loop:
    counter: str
    values: Expression
    line: int


@dataclass(frozen=True)
class Bounds:
    """`kind` is T for truncation, or I or C for censoring."""

    kind: str
    lower: Expression | None
    upper: Expression | None


@dataclass(frozen=True, eq=False)
class Relation:
    """If it is stochastic, its `value` calls a distribution. The outermost loop comes first."""

    line: int
    target: Reference
    value: Expression
    is_stochastic: bool = False
    bounds: Bounds | None = None
    loops: tuple[Loop, ...] = ()

    @property
    def expressions(self) -> list[Expression]:
        ends = (self.bounds.lower, self.bounds.upper) if self.bounds else ()
        return [self.value, *(end for end in ends if end is not None)]


@dataclass(frozen=True)
class Declaration:
    line: int
    name: str
    lengths: tuple[Expression, ...]


@dataclass(frozen=True)
class Program:
    declarations: list[Declaration]
    model: list[Relation]
    data: list[Relation] = field(default_factory=list)


def parts(expression: Expression) -> Iterator[Expression]:
    if isinstance(expression, Call):
        yield from expression.arguments
    elif isinstance(expression, Reference):
        yield from (x for x in expression.subscripts or () if x is not None)


def _nested[T: (Reference, Call)](expression: T) -> T:
    depth = 1 + max((getattr(part, "depth", 0) for part in parts(expression)), default=0)
    if depth > DEEPEST:
        raise Problem(f"an expression is nested more than {DEEPEST} deep")
    return replace(expression, depth=depth)


@lark.v_args(inline=True)
class _Builder(lark.Transformer[lark.Token, Program]):
    def program(self, declarations: Any, data: Any, _: Any, model: Any) -> Program:
        return Program(declarations, model, data or [])

    def bare(self, declarations: Any, model: Any) -> Program:
        return Program(declarations, model)

    def declarations(self, *items: Declaration) -> list[Declaration]:
        return list(items)

    def declaration(self, name: Any, lengths: Any) -> Declaration:
        return Declaration(name.line, str(name), lengths or ())

    def block(self, *statements: list[Relation]) -> list[Relation]:
        return [relation for statement in statements for relation in statement]

    def loop(self, counter: Any, values: Expression, body: list[Relation]) -> list[Relation]:
        if any(len(relation.loops) >= DEEPEST for relation in body):
            raise Problem(f"loops are nested more than {DEEPEST} deep")
        loop = Loop(str(counter), values, counter.line)
        return [replace(relation, loops=(loop, *relation.loops)) for relation in body]

    def logical(self, target: Any, value: Expression) -> list[Relation]:
        return [Relation(target.name.line, target, value)]

    def linked(self, link: str, target: Reference, value: Expression) -> list[Relation]:
        if link not in _INVERSES:
            raise Problem(f"{link} is no link function; they are {', '.join(_INVERSES)}")
        return self.logical(target, self.call(_INVERSES[link], (value,)))

    def stochastic(self, target: Any, name: str, arguments: Any, bounds: Any) -> list[Relation]:
        return [Relation(target.name.line, target, self.call(name, arguments or ()), True, bounds)]

    def bounds(self, kind: str, lower: Any, upper: Any) -> Bounds:
        return Bounds(kind[0], lower, upper)

    def name(self, name: str) -> Reference:
        return Reference(name)

    def reference(self, name: str, *subscripts: Any) -> Reference:
        return _nested(Reference(name, subscripts))

    def arguments(self, *arguments: Expression) -> tuple[Expression, ...]:
        return arguments

    def call(self, name: str, arguments: tuple[Expression, ...]) -> Call:
        return _nested(Call(str(name), arguments))

    def binary(self, left: Expression, operator: str, right: Expression) -> Call:
        return self.call(operator, (left, right))

    def unary(self, operator: str, operand: Expression) -> Expression:
        return operand if operator == "+" else self.call(operator, (operand,))

    def sum(self, first: Expression, *rest: Any) -> Call:
        return self.call("+", (first, *map(self.unary, rest[::2], rest[1::2], strict=True)))

    def number(self, digits: str) -> float:
        return float(digits)


@cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, start="program", parser="lalr", transformer=_Builder())


def read_program(path: Path) -> Program:
    if not (text := read_text(path)).strip():
        raise BugsError(f"{path}: the file is empty")
    return parse(_parser(), as_typed(text), path)
