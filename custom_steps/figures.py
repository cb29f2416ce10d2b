"""The look of every figure, in checks and in reports."""

import textwrap
from contextlib import AbstractContextManager
from math import ceil

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator, NullFormatter

__all__ = ["COLOURS", "EXACT", "WIDTH", "finish", "panels", "plain_log_ticks", "style"]

WIDTH = 9.0  # inches; at 100 dots an inch this fills the page's column
EXACT = "black"
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#777777"]


def style() -> AbstractContextManager[None]:
    """Return the context in which to draw, leaving the user's own settings as they were."""
    return mpl.rc_context(
        {
            "axes.prop_cycle": cycler(color=COLOURS),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlesize": 10,
            "figure.constrained_layout.use": True,
            "font.size": 9,
            "legend.frameon": False,
            "lines.linewidth": 1.2,
            "text.parse_math": False,  # a dollar sign in a user's label is a dollar sign
        }
    )


def panels(
    titles: list[str], columns: int | None = None, aspect: float = 0.7, share: bool = False
) -> tuple[Figure, list[Axes]]:
    """Make a grid with one titled panel for each title."""
    count = len(titles)
    columns = min(count, columns or (2 if count == 4 else 3 if count <= 9 else 6))
    rows = ceil(count / columns)
    width = min(WIDTH / columns, 6.0)
    figure = Figure(figsize=(width * columns, min(width * aspect, 3.8) * rows + 0.4))
    grid = list(figure.subplots(rows, columns, squeeze=False, sharex=share, sharey=share).flat)
    for axes, title in zip(grid, titles, strict=False):
        axes.set_title(textwrap.fill(title, int(width * 12)))
    for spare in grid[count:]:
        spare.remove()
    return figure, grid[:count]


def finish(figure: Figure, x: str = "", y: str = "") -> Figure:
    """Label the axes once for the whole grid, and gather one legend above it."""
    for axes in figure.axes:
        plain_log_ticks(axes)
    if len(figure.axes) == 1:
        figure.axes[0].set(xlabel=x, ylabel=y)
    else:
        figure.supxlabel(x, fontsize=10)
        figure.supylabel(y, fontsize=10)
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        columns = max(1, int(figure.get_figwidth() * 12) // (max(map(len, entries)) + 7))
        figure.set_figheight(figure.get_figheight() + 0.2 * ceil(len(entries) / columns))
        figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=columns)
    return figure


def plain_log_ticks(axes: Axes) -> None:
    """Label logarithmic axes with plain numbers, since `style` turns Matplotlib's maths off."""
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log":
            low, high = sorted(axis.get_view_interval())
            axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
            axis.set_major_formatter(_tick)
            axis.set_minor_formatter(NullFormatter())


def _tick(value: float, _position: float) -> str:
    return f"{value:,.0f}" if 1e4 <= value < 1e12 else f"{value:.4g}"
