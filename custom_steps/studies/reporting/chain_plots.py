"""ArviZ's four views of the chains, for a handful of scalars."""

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
from custom_steps.figures import COLOURS, EXACT, WIDTH, finish

from .exact import Marginal
from .run import Run

MOST_POINTS = 1000  # for each chain in a trace or rank plot; more only blot the picture
WINDOW = 100  # draws in a moving mean
FEW_VALUES = 30  # integers with a range under this get one bar each


def traces(run: Run, elements: Sequence[Element]) -> Figure:
    """Plot each chain's path, with the warm-up shaded."""
    # Aligned first, since a derived quantity has no warm-up.
    whole = xr.align(*(run.history(element) for element in elements), join="outer")
    # A trace of zeros and ones is a solid block, so it is shown as a moving mean.
    binary = [h.sizes["draw"] > 4 * WINDOW and bool(h.fillna(0).isin([0, 1]).all()) for h in whole]
    histories = [
        thinned(history.rolling(draw=WINDOW).mean() if smooth else history)
        for history, smooth in zip(whole, binary, strict=True)
    ]
    visuals = {"trace": {"linewidth": 0.6}, "xlabel": False, "divergence": False}
    figure, grid = _plot(az.plot_trace, run, elements, histories, visuals=visuals)
    for axes, history, smooth in zip(grid, histories, binary, strict=True):
        if smooth:
            axes.set_title(f"{axes.get_title()}, mean of {WINDOW} draws")
        shade_warmup(axes, run, history)
        # A wild start must not flatten the draws that count.
        kept = history.sel(draw=slice(run.discarded + 1, None))
        if kept.size and (reach := 2 * float(kept.max() - kept.min())) > 0:
            bottom, top = axes.get_ylim()
            axes.set_ylim(
                max(bottom, float(kept.min()) - reach), min(top, float(kept.max()) + reach)
            )
    return finish(figure, "sweep")


def posteriors(run: Run, elements: Sequence[Element]) -> Figure:
    """Plot each marginal posterior, with the exact one where it is known."""
    draws = [element.select(run.posterior).astype(float) for element in elements]
    bins = [bin_edges(values.to_numpy()) for values in draws]
    counts = [
        values.azstats.histogram(bins=edges, density=True).assign_attrs(kind="hist")
        for values, edges in zip(draws, bins, strict=True)
    ]
    histograms = _dataset([c.rename({c.dims[-1]: f"bin{at}"}) for at, c in enumerate(counts)])
    hidden = dict.fromkeys(["credible_interval", "point_estimate", "point_estimate_text"], False)
    bars = {"face": {"color": COLOURS[4], "alpha": 1.0}, "dist": False}
    options = {"kind": "hist", "stats": {"dist": histograms}, "visuals": hidden | bars}
    figure, grid = _plot(az.plot_dist, run, elements, draws, **options)
    for axes, element, edges in zip(grid, elements, bins, strict=True):
        overlay_exact(axes, run, element, edges)
        if np.allclose(np.diff(edges), 1):
            axes.locator_params(axis="x", integer=True)
    return finish(figure, y="density")


def autocorrelations(run: Run, elements: Sequence[Element]) -> Figure:
    """Plot each chain's autocorrelation."""
    draws = [element.select(run.posterior) for element in elements]
    hidden = {"xlabel": False, "credible_interval": False}  # ArviZ sizes its band by the lags shown
    lags = min(100, run.posterior.sizes["draw"] - 1)
    figure, _ = _plot(az.plot_autocorr, run, elements, draws, max_lag=lags, visuals=hidden)
    return finish(figure, "lag", "autocorrelation")


def ranks(run: Run, elements: Sequence[Element]) -> Figure:
    """Plot how far each chain's ranks among all the draws are from uniform."""
    draws = [_untied(thinned(element.select(run.posterior))) for element in elements]
    hidden = {"xlabel": False, "remove_axis": False}
    figure, grid = _plot(az.plot_rank, run, elements, draws, visuals=hidden)
    # ArviZ's p-values and marks are for independent draws, and would condemn sound chains.
    for mark in [mark for axes in grid for mark in (*axes.texts, *axes.collections)]:
        mark.remove()
    return finish(figure, "fractional rank", "ECDF minus uniform")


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
    plot: Callable[..., Any],
    run: Run,
    elements: Sequence[Element],
    draws: Sequence[xr.DataArray],
    **options: Any,
) -> tuple[Figure, list[Axes]]:
    columns = min(len(draws), 2 if len(draws) == 4 else 3)
    size = (min(WIDTH, 5.0 * columns), 2.0 * ceil(len(draws) / columns) + 0.6)
    dataset = _dataset(draws).astype(float)
    options |= {"backend": "matplotlib", "col_wrap": columns, "figure_kwargs": {"figsize": size}}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ's, from xarray
        collection = plot(dataset, **options)
    figure = collection.viz["figure"].item()
    plt.close(figure)  # or a notebook would display it, and pyplot would keep it for ever
    grid = [collection.get_target(name, {}) for name in dataset]
    for axes, element in zip(grid, elements, strict=True):
        axes.set_title(element.label(run.posterior))
    return figure, grid


def _dataset(arrays: Sequence[xr.DataArray]) -> xr.Dataset:
    """Gather arrays under neutral names, since ArviZ reads a slash in a label as a path."""
    named = [array.reset_coords(drop=True).rename(f"v{at}") for at, array in enumerate(arrays)]
    return xr.merge(named, join="outer")
