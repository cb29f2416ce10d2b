"""Figures of the draws themselves, with a panel for each run."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from custom_steps.figures import COLOURS, EXACT, WIDTH, finish, panels

from ..reporting.chain_plots import bin_edges, overlay_exact, shade_warmup, thinned
from ..reporting.run import Run, Runs
from .view import MAIN, Source, View

MOST_DOTS = 3000


def traces(
    label: str,
    *,
    of: Source = MAIN,
    first: int | None = None,
    columns: int | None = None,
    caption: str = "",
) -> View:
    """Plot a scalar's chains from their starts, or only their `first` draws."""

    def paint(axes: Axes, run: Run) -> None:
        history = thinned(_beginning(run, label, first))
        for chain, name in zip(history, run.chain_labels, strict=True):
            axes.plot(chain["draw"], chain, linewidth=0.7, label=name, **_start_dot(history))
        shade_warmup(axes, run, history)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.locator_params(axis="x", nbins=4, integer=True)

    return _each_run(of, paint, "sweep", label, caption, columns, aspect=0.55)


def running_mean(label: str, *, of: Source = MAIN, caption: str = "") -> View:
    """Plot each chain's mean so far, against the exact mean where it is known."""

    def paint(axes: Axes, run: Run) -> None:
        draws = run.element(label).select(run.posterior).to_numpy()
        counts = np.unique(np.geomspace(min(10, draws.shape[1]), draws.shape[1], 400).astype(int))
        for chain, name in zip(draws, run.chain_labels, strict=True):
            axes.semilogx(counts, chain.cumsum()[counts - 1] / counts, label=name)
        if np.isfinite(exact := run[label].exact):
            axes.axhline(exact, color=EXACT, linestyle="--", label="exact mean")

    return _each_run(of, paint, "draws", f"running mean of {label}", caption)


def histograms(
    *names: str, of: Source = MAIN, columns: int | None = None, caption: str = ""
) -> View:
    """Plot each scalar of the named variables in each run, under the exact posterior if known."""

    def draw(runs: Runs) -> Figure:
        cells = [(run, element) for run in runs for element in run.elements(names)]
        titles = [
            ": ".join(filter(None, [runs.label(run), element.label(run.posterior)]))
            for run, element in cells
        ]
        figure, grid = panels(titles, columns, aspect=0.55)
        for axes, (run, element) in zip(grid, cells, strict=True):
            draws = element.select(run.posterior).to_numpy().ravel().astype(float)
            edges = bin_edges(draws)
            density = np.histogram(draws, edges)[0] / draws.size / np.diff(edges)
            axes.stairs(density, edges, fill=True, color=COLOURS[4])
            overlay_exact(axes, run, element, edges)
        return finish(figure, y="density")

    return View(of, draw, caption)


def pair(
    x: str,
    y: str,
    *,
    kind: Literal["scatter", "hexbin", "path", "stairs"] = "scatter",
    of: Source = MAIN,
    first: int | None = None,
    mark: str | None = None,
    log: bool = False,
    limits: tuple[float, float, float, float] | None = None,
    columns: int | None = None,
    caption: str = "",
) -> View:
    """Plot two scalars against each other.

    Parameters
    ----------
    kind : {"scatter", "hexbin", "path", "stairs"}
        A path joins each chain's draws in order, from its start. Stairs also pass through the
        state in mid-sweep, so they are for an unthinned run that updates `x` and then `y`.
    first : int, optional
        Show only so many draws of each chain.
    mark : str, optional
        The name of an exact answer that is a point ``(x, y)``, such as a mode.
    log : bool
        Use logarithmic axes.
    limits : tuple, optional
        Left, right, bottom and top. A panel says what share of its draws falls outside them.
    """
    if kind not in ("scatter", "hexbin", "path", "stairs"):
        raise ValueError(f"kind must be 'scatter', 'hexbin', 'path' or 'stairs', not {kind!r}")
    scale: Literal["log", "linear"] = "log" if log else "linear"

    def paint(axes: Axes, run: Run) -> None:
        if kind in ("path", "stairs"):
            both = xr.align(_beginning(run, x, first), _beginning(run, y, first))
        else:
            both = _kept(run, x, first), _kept(run, y, first)
        xs, ys = (draws.to_numpy() for draws in both)
        if kind == "hexbin":
            extent = tuple(np.log10(limits)) if limits and log else limits
            grid: dict[str, Any] = {
                "gridsize": 45,
                "extent": extent,
                "xscale": scale,
                "yscale": scale,
            }
            cells = axes.hexbin(xs.ravel(), ys.ravel(), mincnt=1, **grid)
            axes.figure.colorbar(cells, label="draws")
        elif kind == "scatter":
            stride = max(1, xs.size // MOST_DOTS)
            axes.plot(xs.ravel()[::stride], ys.ravel()[::stride], ".", markersize=2)
        else:
            look = _start_dot(both[0])
            look["drawstyle"] = "steps-post" if kind == "stairs" else "default"
            width = 0.5 if xs.size > MOST_DOTS else 1.0
            for across, up, name in zip(xs, ys, run.chain_labels, strict=True):
                axes.plot(across, up, linewidth=width, label=name, **look)
        if mark is not None and mark in run.exact:
            axes.plot(*run.exact[mark], "X", color="red", mec="white", markersize=10, label=mark)
        axes.set(xscale=scale, yscale=scale)
        if limits:
            axes.axis(limits)
            left, right, bottom, top = limits
            if hidden := np.mean((xs < left) | (xs > right) | (ys < bottom) | (ys > top)):
                note = f"{100 * hidden:.3g}% of the draws lie outside"
                axes.set_title("\n".join(filter(None, [axes.get_title(), note])))

    return _each_run(of, paint, x, y, caption, columns, aspect=0.85)


def lattice(name: str, *, of: Source = MAIN, columns: int | None = None, caption: str = "") -> View:
    """Picture the last draw of a two-dimensional variable in each chain; low values are white."""

    def draw(runs: Runs) -> Figure:
        cells = [
            (", ".join(filter(None, [runs.label(run), label])), chain[-1].to_numpy())
            for run in runs
            for chain, label in zip(run.posterior[name], run.chain_labels, strict=True)
        ]
        figure, grid = panels([title for title, _ in cells], columns, aspect=1.0)
        low = min(0, *(state.min() for _, state in cells))
        high = max(1, *(state.max() for _, state in cells))
        for axes, (_, state) in zip(grid, cells, strict=True):
            axes.imshow(state, cmap="Greys", vmin=low, vmax=high, interpolation="nearest")
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set_visible(True)
        return figure

    return View(of, draw, caption)


def forest(
    *names: str, of: Source = MAIN, reference: float | None = None, caption: str = ""
) -> View:
    """Plot means and 95% intervals on one axis, with a colour for each run."""

    def draw(runs: Runs) -> Figure:
        summaries = [run.summary(*names) for run in runs]
        rows = list(dict.fromkeys(label for summary in summaries for label in summary.index))
        figure = Figure(figsize=(0.75 * WIDTH, 1.1 + len(rows) * (0.1 + 0.1 * len(runs))))
        axes = figure.subplots()
        for number, (label, summary) in enumerate(zip(runs.labels, summaries, strict=True)):
            offset = 0.7 * ((number + 0.5) / len(runs) - 0.5)
            heights = [rows.index(row) + offset for row in summary.index]
            (dots,) = axes.plot(summary["mean"], heights, "o", markersize=4, label=label or None)
            axes.hlines(heights, summary["lower"], summary["upper"], color=dots.get_color())
        if reference is not None:
            axes.axvline(reference, color=EXACT, linestyle=":")
        axes.set(yticks=range(len(rows)), yticklabels=rows, ylim=(len(rows) - 0.5, -0.5))
        return finish(figure, "posterior mean and 95% interval")

    return View(of, draw, caption)


def _kept(run: Run, label: str, draws: int | None) -> xr.DataArray:
    return run.element(label).select(run.posterior)[:, :draws]


def _beginning(run: Run, label: str, draws: int | None) -> xr.DataArray:
    """Return a scalar's start, if that is known, and so many draws from the warm-up on."""
    history = run.history(run.element(label))
    return history if draws is None else history[:, : draws + int(history["draw"][0] == 0)]


def _start_dot(history: xr.DataArray) -> dict[str, Any]:
    return {"marker": "o", "markevery": [0]} if history["draw"][0] == 0 else {}


def _each_run(
    of: Source,
    paint: Callable[[Axes, Run], None],
    x: str,
    y: str,
    caption: str,
    columns: int | None = None,
    aspect: float = 0.65,
) -> View:
    def draw(runs: Runs) -> Figure:
        figure, grid = panels(runs.labels, columns, aspect)
        for axes, run in zip(grid, runs, strict=True):
            paint(axes, run)
        return finish(figure, x, y)

    return View(of, draw, caption)
