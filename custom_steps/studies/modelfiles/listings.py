"""Code in a write-up, quoted from the files that ran, so that the two cannot differ."""

import ast
import re
import tokenize
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from textwrap import dedent
from typing import Any

from ..reporting.document import Document
from ..reporting.text import Markdown, inline

WHOLE_FILE = "The model file"


class Listings:
    """Quotes each definition once, and after that links to the section that has it.

    Parameters
    ----------
    files : sequence of Path
        Where to look for a name, in order. The first is the model file.
    """

    def __init__(self, files: Sequence[Path]) -> None:
        self.files = files
        self.quoted: dict[str, str] = {}  # the heading that each name is under

    def quote(self, heading: str, *names: str) -> Markdown:
        """Return the code of some functions, methods or constants, for the section so headed."""
        new, earlier = defaultdict(list), defaultdict(list)
        for name in names:
            if name in self.quoted:
                earlier[self.quoted[name]].append(f"`{name}`")
            else:
                file, code = self._definition(name)
                new[file].append(code)
                self.quoted[name] = heading
        blocks = [_fenced("\n\n\n".join(codes)) for codes in new.values()]
        notes = [f"From {' and '.join(map(self._mention, new))}."] if new else []
        notes += [
            f"The code of {' and '.join(shown)} is under "
            f"{_link(inline(title.partition(' (')[0]), title)}."
            for title, shown in earlier.items()
        ]
        return Markdown("\n\n".join(["", *blocks, f"*{' '.join(notes)}*", ""]))

    def add_model_file(self, document: Document) -> None:
        """Add the section that the quotations link to, if there are any."""
        if self.quoted:
            name, code = inline(self.files[0].name), _fenced(_text(self.files[0]))
            document.add(f"## {WHOLE_FILE}", f"This is the whole of {name}.", code)

    def _mention(self, file: Path) -> str:
        name = inline(file.name)
        return _link(name, WHOLE_FILE) if file == self.files[0] else name

    def _definition(self, name: str) -> tuple[Path, str]:
        for file in self.files:
            source = _text(file)
            if statement := _find(ast.parse(source), *name.split(".")):
                decorators = getattr(statement, "decorator_list", [])
                first = min(node.lineno for node in [statement, *decorators])
                return file, dedent("\n".join(source.split("\n")[first - 1 : statement.end_lineno]))
        raise ValueError(f"{self.files[0].name} defines no {name!r} whose code could be shown")


def _find(scope: Any, name: str, *inner: str) -> ast.stmt | None:
    """Return the last statement that defines a name, or its member of the `inner` name."""
    for statement in reversed(getattr(scope, "body", [])):
        if name in _defined_by(statement):
            return _find(statement, *inner) if inner else statement
    return None


def _defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {node.id for node in names if isinstance(node.ctx, ast.Store)}


def _text(file: Path) -> str:
    with tokenize.open(file) as stream:
        return stream.read().rstrip()


def _fenced(code: str) -> str:
    """Use a fence longer than any in the code, which could otherwise close it."""
    fence = "`" + max(["``", *re.findall("`+", code)], key=len)
    return f"{fence}python\n{code}\n{fence}"


def _link(text: str, heading: str) -> str:
    return f"[{text}](#{Document('', [f'## {heading}']).headings()[0].anchor})"
