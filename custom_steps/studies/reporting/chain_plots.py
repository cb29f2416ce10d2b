"""ArviZ's four views of the chains, with a figure for each scalar so that they fit any screen."""

import textwrap
import warnings
from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from custom_steps.diagnostics import Element
from custom_steps.figures import COLOURS, EXACT, WIDTH

from .exact import Marginal
from .run import Run

HEIGHT = 2.3  # inches
MOST_POINTS = 1000  # for each chain in a trace or rank plot; more only blot the picture
WINDOW = 100  # draws in a moving mean
FEW_VALUES = 30  # integers with a range under this get one bar each


def each(
    plot: Callable[[Run, Element], Figure], run: Run, elements: Sequence[Element]
) -> list[Figure]:
    """Make one kind of plot for each scalar, at a size that fills the page's rows."""
    figures = [plot(run, element) for element in elements]
    for figure in figures:
        figure.set_size_inches(WIDTH / (2 if len(elements) in (1, 2, 4) else 3) - 0.1, HEIGHT)
    return figures


def trace(run: Run, element: Element) -> Figure:
    """Plot each chain's path, with the warm-up shaded."""
    history = run.history(element)
    # A trace of zeros and ones is a solid block, so it is shown as a moving mean.
    is_smoothed = history.sizes["draw"] > 4 * WINDOW and bool(history.isin([0, 1]).all())
    history = thinned(history.rolling(draw=WINDOW).mean() if is_smoothed else history)
    visuals = {"trace": {"linewidth": 0.6}, "divergence": False}
    figure, axes = _plot(az.plot_trace, run, element, history, visuals=visuals)
    axes.set(xlabel="sweep", ylabel=f"mean of {WINDOW} draws" * is_smoothed)
    axes.locator_params(axis="x", nbins=4)
    shade_warmup(axes, run, history)
    # A wild start must not flatten the draws that count.
    kept = history.sel(draw=slice(run.discarded + 1, None))
    if kept.size and (reach := 2 * float(kept.max() - kept.min())) > 0:
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, float(kept.min()) - reach), min(top, float(kept.max()) + reach))
    return figure


def posterior(run: Run, element: Element) -> Figure:
    """Plot a marginal posterior, with the exact one if it is known."""
    draws = element.select(run.posterior).astype(float)
    edges = bin_edges(draws.to_numpy())
    counts = draws.azstats.histogram(bins=edges, density=True).assign_attrs(kind="hist")
    hidden = dict.fromkeys(["credible_interval", "point_estimate", "point_estimate_text"], False)
    bars = {"face": {"color": COLOURS[4], "alpha": 1.0}, "dist": False}
    options = {"kind": "hist", "stats": {"dist": _dataset(counts)}, "visuals": hidden | bars}
    figure, axes = _plot(az.plot_dist, run, element, draws, **options)
    overlay_exact(axes, run, element, edges)
    axes.locator_params(axis="x", nbins=5, integer=np.allclose(np.diff(edges), 1))
    return figure


def autocorrelation(run: Run, element: Element) -> Figure:
    """Plot each chain's autocorrelation."""
    draws = element.select(run.posterior)
    hidden = {"credible_interval": False}  # ArviZ sizes its band by the lags shown
    lags = min(100, run.posterior.sizes["draw"] - 1)
    figure, axes = _plot(az.plot_autocorr, run, element, draws, max_lag=lags, visuals=hidden)
    axes.xaxis.set_major_formatter(lambda lag, _: f"{lag * run.thin:,.10g}")
    axes.locator_params(axis="x", nbins=5, integer=True)
    axes.set(xlabel="lag, in sweeps", ylabel="autocorrelation")
    return figure


def ranks(run: Run, element: Element) -> Figure:
    """Plot how far each chain's ranks among all the draws are from uniform."""
    draws = _untied(thinned(element.select(run.posterior)))
    figure, axes = _plot(az.plot_rank, run, element, draws, visuals={"remove_axis": False})
    # ArviZ's p-values and marks are for independent draws, and would condemn sound chains.
    for mark in [*axes.texts, *axes.collections]:
        mark.remove()
    axes.set(xlabel="fractional rank", ylabel="ECDF minus uniform")
    return figure


def thinned(draws: xr.DataArray) -> xr.DataArray:
    """Keep as many evenly spaced draws as a panel can show."""
    return draws.isel(draw=slice(None, None, ceil(draws.sizes["draw"] / MOST_POINTS)))


def shade_warmup(axes: Axes, run: Run, history: xr.DataArray) -> None:
    """Grey the part of a plotted history that is warm-up."""
    if history["draw"][0] <= run.discarded > 0:
        end = min(run.discarded, int(history["draw"][-1]))
        axes.axvspan(0, end, color="0.92", zorder=0, label="warm-up, discarded")


def bin_edges(draws: np.ndarray) -> np.ndarray:
    """Return histogram bins over the central 99.8% of the draws; integers are never split."""
    low, high = np.quantile(draws, [0.001, 0.999], method="nearest")
    if low == high:
        low, high = draws.min(), draws.max()
    if np.array_equal(draws, np.round(draws)):
        width = 1 if high - low < FEW_VALUES else ceil((high - low) / 50)
        return np.arange(low - 0.5, high + width, width)
    levels = np.unique(draws[(low <= draws) & (draws <= high)])
    if len(levels) == 1:
        return np.array([low - 0.5, low + 0.5])
    # Draws on a lattice, such as shares of a count, would beat against bins of any other width.
    grain = np.diff(levels).min()
    steps = round((high - low) / grain) + 1
    each = ceil(steps / 50)
    return low + grain * (float(each) * np.arange(ceil(steps / each) + 1) - 0.5)


def overlay_exact(axes: Axes, run: Run, element: Element, edges: np.ndarray) -> None:
    """Add the exact density across the bins, or failing that the exact mean."""
    if isinstance(answer := run.exact.get(element.name), Marginal):
        shown = (edges[0] <= answer.values) & (answer.values <= edges[-1])
        axes.plot(answer.values[shown], answer.density[shown], color=EXACT, label="exact")
    elif answer is not None:
        axes.axvline(run.estimate(element).exact, color=EXACT, linestyle="--", label="exact mean")


def _untied(draws: xr.DataArray) -> xr.DataArray:
    """Rank draws with ties broken at random, without which a discrete variable is never uniform."""
    values = draws.to_numpy().ravel()
    order = np.lexsort((np.random.default_rng(0).random(values.size), values))
    return draws.copy(data=order.argsort().reshape(draws.shape))


def _plot(
    plot: Callable[..., Any], run: Run, element: Element, draws: xr.DataArray, **options: Any
) -> tuple[Figure, Axes]:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ's, from xarray
        warnings.filterwarnings("ignore", "At least one parameter has an ESS")  # The verdict's job.
        collection = plot(_dataset(draws.astype(float)), backend="matplotlib", **options)
    figure = collection.viz["figure"].item()
    plt.close(figure)  # or a notebook would display it, and pyplot would keep it for ever
    (axes,) = figure.axes
    axes.set_title(textwrap.fill(element.label(run.posterior), 32))
    return figure, axes


def _dataset(array: xr.DataArray) -> xr.Dataset:
    """Give an array a neutral name, since ArviZ reads a slash in a label as a path."""
    return array.reset_coords(drop=True).to_dataset(name="scalar")
