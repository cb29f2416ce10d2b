"""The Markdown beside a model file: a template whose numbers and figures come from the runs."""

import re
from functools import cached_property
from typing import Any

import jinja2
import jinja2.meta
import numpy as np
import pandas as pd

from custom_steps.figures import style

from ..reporting.document import Document, Exhibit
from ..reporting.run import Runs
from ..reporting.text import Markdown, inline
from ..views.view import MAIN, View
from .loading import ModelFile
from .settings import call
from .study import COMPARISON, Study


class Shown:
    """A view in a template. Printing it shows it; `frame` holds the numbers behind it."""

    def __init__(self, name: str, view: View, offered: dict[str, Any], document: Document) -> None:
        self.name, self.view, self.offered, self.document = name, view, offered, document

    @cached_property
    def value(self) -> Any:
        """The view's runs, or what its function returned."""
        source = self.view.source
        if not isinstance(source, str):
            rng = np.random.default_rng(self.offered["seed"])
            return call(source, self.offered | {"rng": rng})
        return Runs([self.offered[MAIN]]) if source == MAIN else self.offered[source]

    @cached_property
    def exhibit(self) -> Exhibit:
        """The figure or the table."""
        with style():
            return self.view.draw(self.value)

    @property
    def frame(self) -> Any:
        """The table shown, or the one that a chart was drawn from."""
        return self.value if isinstance(self.value, pd.DataFrame) else self.exhibit

    def markdown(self) -> Markdown:
        """Put the view in the document, and return the Markdown that shows it."""
        return self.document.exhibit(self.name, self.exhibit, self.view.caption)


class Prose:
    """A model file's write-up. Making one checks its syntax, so do that before sampling."""

    def __init__(self, file: ModelFile) -> None:
        self.file = file
        self.path = file.path.with_suffix(".md")
        source = self.path.read_text(encoding="utf-8-sig") if self.path.exists() else ""
        self.environment = jinja2.Environment(
            undefined=jinja2.StrictUndefined,
            finalize=_written,
            comment_start_string="<!--",  # the usual {# is common in LaTeX
            comment_end_string="-->",
        )
        self.environment.filters |= {"digits": inline, "percent": _percent}
        self._template(source)
        # The title comes from the model file, so the Markdown's own is dropped.
        self.sections = re.split(r"^(?=## )", re.sub(r"\A# .*", "", source), flags=re.MULTILINE)
        self.mentions = [
            jinja2.meta.find_undeclared_variables(self.environment.parse(section))
            for section in self.sections
        ]
        for name, view in file.show.items():
            if isinstance(view.source, str) and view.source not in {MAIN, COMPARISON, *file.sweeps}:
                raise ValueError(f"{file.path.name}: the view {name!r} is of no sweep there is")
        if twice := file.show.keys() & {MAIN, COMPARISON, *file.sweeps}:
            raise ValueError(f"{file.path.name}: {twice.pop()!r} names both a view and runs")

    def add_to(self, document: Document, study: Study) -> None:
        """Add the sections whose runs were made, then the views that no section places."""
        settings = self.file.resolve(study.chosen)
        offered = settings | {"data": self.file.data(settings), MAIN: study.main, **study.groups}
        absent = {COMPARISON, *self.file.sweeps} - study.groups.keys()
        absent |= {name for name, view in self.file.show.items() if view.needs & absent}
        shown = {name: Shown(name, v, offered, document) for name, v in self.file.show.items()}

        kept, omitted = "", []
        for section, names in zip(self.sections, self.mentions, strict=True):
            if names & absent:
                kept += "\n" * section.count("\n")  # an error must still point to the right line
                omitted.append(section.partition("\n")[0].removeprefix("## "))
            else:
                kept += section
        document.add(self._template(kept).render(self.file.namespace | offered | shown))

        placed = absent.union(*self.mentions)
        if rest := [view.markdown() for name, view in shown.items() if name not in placed]:
            document.add("## Figures and tables", *rest)
        if titles := "; ".join(filter(None, omitted)):
            document.add("## Left out", f"These sections need runs that were not made: {titles}.")

    def _template(self, source: str) -> jinja2.Template:
        loader = jinja2.FunctionLoader(lambda _: (source, str(self.path), None))
        return loader.load(self.environment, self.path.name, self.environment.globals)


def _written(value: Any) -> Markdown:
    return value.markdown() if isinstance(value, Shown) else inline(value)


def _percent(share: float, decimals: int = 0) -> str:
    return f"{share:.{decimals}%}"
