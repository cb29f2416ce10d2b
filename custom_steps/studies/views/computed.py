"""Views of whatever a function in the model file returns."""

from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any, Literal

import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from custom_steps import figures

from ..reporting.document import Exhibit
from ..reporting.graph import model_graph
from ..reporting.text import plain
from .view import View

MOST_ANNOTATED = 150  # cells of a heat map that still have room for their numbers


def table(function: Callable[..., Any], *, caption: str = "") -> View:
    """Show the DataFrame that `function` returns, or anything that makes one."""
    return View(function, pd.DataFrame, caption)


def graph(function: Callable[..., pm.Model | nx.Graph], *, caption: str = "") -> View:
    """Draw the graph of the PyMC model that `function` returns, or a networkx graph in a circle."""

    def draw(result: pm.Model | nx.Graph) -> Exhibit:
        if isinstance(result, pm.Model):
            return model_graph(result)
        figure = Figure(figsize=(3.2, 3.2))
        axes = figure.subplots()
        look = {"node_size": 1100, "node_color": "white", "edgecolors": "black"}
        nx.draw_circular(result, ax=axes, with_labels=True, margins=0.12, **look)
        return figure

    return View(function, draw, caption)


def chart(
    function: Callable[..., pd.DataFrame],
    *,
    x: str,
    lines: str | Sequence[str] = (),
    points: str | Sequence[str] = (),
    bars: str | Sequence[str] = (),
    band: tuple[str, str] | None = None,
    by: str | None = None,
    panels: str | None = None,
    columns: int | None = None,
    reference: float | Literal["diagonal"] | None = None,
    log: Literal["", "x", "y", "xy"] = "",
    ylabel: str | None = None,
    caption: str = "",
) -> View:
    """Plot columns of the DataFrame that `function` returns against its column `x`.

    Parameters
    ----------
    lines, points, bars : str or sequence of str
        The columns to draw in each manner. Missing values are skipped.
    band : (str, str), optional
        The columns between which to shade.
    by, panels : str, optional
        A column whose values get a colour each, and one whose values get a panel each.
    reference : float or "diagonal", optional
        A dotted line at this height, or along y = x.
    log : str
        The axes to make logarithmic.
    """
    manners = {"bars": bars, "lines": lines, "points": points}
    marks = [
        (manner, column)
        for manner, chosen in manners.items()
        for column in ([chosen] if isinstance(chosen, str) else chosen)
    ]
    if not marks:
        raise ValueError("a chart needs lines=, points= or bars=")

    def paint(axes: Axes, frame: pd.DataFrame, groups: list[Any]) -> None:
        series = [(group, *mark) for group in groups for mark in marks]
        side_by_side = [entry for entry in series if entry[1] == "bars"]
        for entry, colour in zip(series, cycle(figures.COLOURS)):
            group, manner, column = entry
            rows = frame if by is None else frame[frame[by] == group]
            rows = rows.dropna(subset=[column])
            rows = rows if side_by_side else rows.sort_values(x)
            names = [_name(by, group), column if len(marks) > 1 else ""]
            look: dict[str, Any] = {"color": colour, "label": ": ".join(filter(None, names))}
            if band and (manner, column) == marks[0]:
                low, high = (rows[edge] for edge in band)
                axes.fill_between(rows[x], low, high, color=colour, alpha=0.25, linewidth=0)
            if manner == "bars":
                levels, width = pd.Index(frame[x].unique()), 0.8 / len(side_by_side)
                shift = width * (side_by_side.index(entry) + 0.5) - 0.4
                axes.bar(levels.get_indexer(pd.Index(rows[x])) + shift, rows[column], width, **look)
                axes.set_xticks(range(len(levels)), [plain(level) for level in levels])
            elif manner == "lines":
                axes.plot(rows[x], rows[column], **look)
            else:
                across = frame[x].unique().tolist().index if side_by_side else lambda at: at
                size = 3.5 if len(rows) < 300 else 1.5
                axes.plot(rows[x].map(across), rows[column], "o", markersize=size, **look)
        axes.set(**{f"{axis}scale": "log" for axis in log})
        if reference == "diagonal":
            ends = [frame[x].min(), frame[x].max()]
            axes.plot(ends, ends, color=figures.EXACT, linestyle=":")
        elif reference is not None:
            axes.axhline(reference, color=figures.EXACT, linestyle=":")

    def draw(frame: pd.DataFrame) -> Figure:
        parts = dict(list(frame.groupby(panels, sort=False))) if panels else {None: frame}
        titles = [_name(panels, key) for key in parts]
        figure, grid = figures.panels(titles, columns, 0.7 if len(parts) < 10 else 1.0, share=True)
        for axes, part in zip(grid, parts.values(), strict=True):
            paint(axes, part, list(frame[by].unique()) if by else [None])
        return figures.finish(figure, x, ylabel or ", ".join(column for _, column in marks))

    return View(function, draw, caption)


def heatmap(function: Callable[..., Any], *, caption: str = "") -> View:
    """Colour the matrix that `function` returns, or each of a dict of them; zero is white."""

    def draw(result: Any) -> Figure:
        matrices = result if isinstance(result, dict) else {"": result}
        figure, grid = figures.panels(list(matrices), aspect=0.9)
        frames = [pd.DataFrame(matrix).astype(float) for matrix in matrices.values()]
        # One scale for all the panels, pale enough to read numbers on.
        reach = 1.5 * max(np.nanmax(np.abs(frame.to_numpy())) for frame in frames)
        for axes, frame in zip(grid, frames, strict=True):
            values = frame.to_numpy()
            image = axes.imshow(values, cmap="RdBu_r", vmin=-reach, vmax=reach)
            if values.size > MOST_ANNOTATED:
                figure.colorbar(image)
                continue
            axes.set_xticks(range(frame.shape[1]), map(str, frame.columns))
            axes.set_yticks(range(frame.shape[0]), map(str, frame.index))
            for (row, column), value in np.ndenumerate(values):
                axes.text(column, row, f"{value:z.2f}", ha="center", va="center")
        return figure

    return View(function, draw, caption)


def _name(column: str | None, value: Any) -> str:
    if column is None:
        return ""
    return value if isinstance(value, str) else f"{column} = {plain(value)}"
