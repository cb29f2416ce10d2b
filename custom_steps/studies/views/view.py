"""What every view is: a source, a way to draw it, and a caption."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..reporting.document import Exhibit

MAIN = "main"

# The name of a grid, or a function whose parameters name the runs that it needs.
type Source = str | Callable[..., Any]


@dataclass(frozen=True)
class View:
    """A table or a figure, not yet drawn.

    Attributes
    ----------
    source : str or callable
        The name of a grid, or a function whose parameters name what it needs.
    draw : callable
        Turns the grid's `Runs`, or the function's result, into a Figure or a DataFrame.
    caption : str
    """

    source: Source
    draw: Callable[[Any], Exhibit]
    caption: str = ""

    @property
    def needs(self) -> set[str]:
        """The names that the source refers to."""
        if isinstance(self.source, str):
            return {self.source}
        return set(inspect.signature(self.source).parameters)
