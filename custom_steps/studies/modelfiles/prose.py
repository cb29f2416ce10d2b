"""The Markdown beside a model file: a template whose numbers and figures come from the runs."""

import re
from collections import defaultdict
from functools import cached_property, partial
from typing import Any

import jinja2
import jinja2.meta
import numpy as np
import pandas as pd

from custom_steps.figures import style

from ..reporting.document import Document, Exhibit
from ..reporting.run import Run, Runs
from ..reporting.text import Markdown, inline, plain
from ..views.view import MAIN, View
from .listings import Listings
from .loading import ModelFile
from .settings import Settings, call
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
        effort = self._effort() if isinstance(self.exhibit, pd.DataFrame) else ""
        caption = f"{self.view.caption} {effort}".strip()
        return self.document.exhibit(self.name, self.exhibit, caption)

    def _effort(self) -> str:
        """Say how long the runs behind the view were, and which is which where they differ."""
        needed = [self.offered.get(name) for name in sorted(self.view.needs)]
        keys = defaultdict(list)
        for source in [self.value] if isinstance(self.value, Runs) else needed:
            if isinstance(source, Run):
                keys[source.effort].append({"run": MAIN})
            elif isinstance(source, Runs):
                for run in source:
                    keys[run.effort].append(source.key(run))
        if len(keys) == 1:
            return next(iter(keys))
        return " ".join(f"With {_shared(alike)}: {effort}" for effort, alike in keys.items())


def _shared(runs: list[Settings]) -> str:
    """Describe some runs by the settings that they all have."""
    shared = [item for item in runs[0].items() if all(item in run.items() for run in runs)]
    return ", ".join(f"{name} = {plain(value)}" for name, value in shared) or "other settings"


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
            if isinstance(view.source, str) and view.source not in {MAIN, COMPARISON, *file.grids}:
                raise ValueError(f"{file.path.name}: the view {name!r} is of no grid there is")
        if twice := file.show.keys() & {MAIN, COMPARISON, *file.grids}:
            raise ValueError(f"{file.path.name}: {twice.pop()!r} names both a view and runs")

    def add_to(self, document: Document, study: Study) -> None:
        """Add the sections whose runs were made, then the views that no section places."""
        settings = self.file.resolve(study.chosen)
        offered = settings | {"data": self.file.data(settings), MAIN: study.main, **study.groups}
        absent = {COMPARISON, *self.file.grids} - study.groups.keys()
        absent |= {name for name, view in self.file.show.items() if view.needs & absent}
        shown = {name: Shown(name, v, offered, document) for name, v in self.file.show.items()}

        known = self.file.namespace | offered | shown
        listings = Listings(self.file.sources)

        above, omitted = "", []
        for section, names in zip(self.sections, self.mentions, strict=True):
            heading = section.partition("\n")[0].removeprefix("## ")
            if names & absent:
                omitted.append(heading)
            else:
                code = {"code": partial(listings.quote, heading)}
                document.add(self._template(above + section).render(code | known).strip())
            above += "\n" * section.count("\n")  # an error must still point to the right line

        placed = absent.union(*self.mentions)
        if rest := [view.markdown() for name, view in shown.items() if name not in placed]:
            document.add("## Figures and tables", *rest)
        if titles := "; ".join(filter(None, omitted)):
            document.add("## Left out", f"These sections need runs that were not made: {titles}.")
        listings.add_model_file(document)

    def _template(self, source: str) -> jinja2.Template:
        loader = jinja2.FunctionLoader(lambda _: (source, str(self.path), None))
        return loader.load(self.environment, self.path.name, self.environment.globals)


def _written(value: Any) -> Markdown:
    return value.markdown() if isinstance(value, Shown) else inline(value)


def _percent(share: float, decimals: int = 0) -> str:
    return f"{share:.{decimals}%}"
