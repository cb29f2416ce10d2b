"""The sections that every report has, and ``cs.report``, which puts them in order."""

from collections.abc import Mapping, Sequence
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.backends.arviz import find_constants, find_observations

from custom_steps.diagnostics import Element, what_ran
from custom_steps.figures import style

from . import chain_plots
from .document import Document, WrittenPage
from .graph import model_graph
from .handwritten import handwritten_steps
from .run import MOST_ANSWERS, MOST_ROWS, Run
from .text import inline, plain
from .verdict import Verdict, automatic_run, judge, judge_at_once

MOST_PLOTTED = 6
MOST_SUSPECTS = 5
MOST_CHAINS = 8  # that get a column in the table of steps
COLUMNS = ["mean", "sd", "lower", "upper", "mcse", "ess", "rhat", "exact", "error"]
UNLISTED = {"draws", "tune", "chains", "thin", "var_names"}  # settings that the page says elsewhere


def report(
    trace: xr.DataTree,
    path: str | PathLike[str] = "report.html",
    *,
    model: pm.Model | None = None,
    step: Any = None,
    title: str = "Posterior report",
    var_names: Sequence[str] | None = None,
    exact: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write one self-contained HTML report on a trace from ``cs.sample`` or ``pm.sample``.

    If a handwritten step ran, such as a ``FunctionStep``, the verdict includes ``cs.check`` of it
    and a comparison with a run of the automatic plan. These take some seconds.

    Parameters
    ----------
    trace : DataTree
        Sample with ``discard_tuned_samples=False`` to see the burn-in.
    path : path
        The file to write.
    model : Model, optional
        For the graph and those tests. Defaults to the model in context, if there is one.
    step : optional
        The steps that made the trace. They are needed only where the report asks for them.
    title : str
    var_names : sequence of str, optional
        The variables to lead with and to plot. Convergence is judged on all of them regardless.
    exact : mapping, optional
        Exact posterior means, or a `Marginal`, by variable name.
    overwrite : bool
        Replace `path` if it exists.

    Returns
    -------
    Path
        The file written. As the last value of a notebook's cell, it shows the report.
    """
    path = Path(path)
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists; pass overwrite=True to replace it")
    if "posterior" not in trace.children:
        raise ValueError("the trace has no posterior group")
    names = [var_names] if isinstance(var_names, str) else var_names or ()
    model = model or pm.Model.get_context(error_if_none=False)
    if step is not None and model is None:
        raise ValueError("step= needs model=, the model that the steps were built for")
    run = Run(trace, model, names, lambda: exact or {})
    document = Document(title)
    add_overview(document, run, _judged(run, step))
    add_diagnostics(document, run)
    document.write_html(path)
    return WrittenPage(path)


def _judged(run: Run, step: Any) -> Verdict:
    if not (steps := handwritten_steps(run, step)):
        return judge(run)
    if run.model is not None and _has_other_data(run.model, run.trace):
        return judge_at_once(run)
    return judge(run, steps, automatic_run(run))


def _has_other_data(model: pm.Model, trace: xr.DataTree) -> bool:
    now = {"observed_data": find_observations(model), "constant_data": find_constants(model)}
    return any(
        not xr.DataArray(np.ravel(x)).equals(xr.DataArray(np.ravel(trace[group][name])))
        for group in now.keys() & trace.children.keys()
        for name, x in now[group].items()
        if name in trace[group]
    )


def add_overview(document: Document, run: Run, verdict: Verdict) -> None:
    """Add the verdict and the answers, the model's graph and the steps."""
    findings = [f"> - **{inline(x.topic)}.** {inline(x.text)}" for x in verdict.findings]
    lines = [f"> **{inline(verdict.headline)}** {inline(conditions(run))}", ">", *findings]
    document.add("## Answers", "\n".join(lines))
    answers, total = run.summary(), sum(map(run.size, run.leading))
    rest = f" These are the first {len(answers)} of {total:,}." if total > len(answers) else ""
    caption = (
        "Posterior means, 95% equal-tailed intervals, the Monte Carlo standard error (MCSE) of "
        f"each mean, bulk ESS and rank R-hat.{rest} {run.effort}"
    )
    document.show("answers", estimates(answers), caption)
    document.add(*map(inline, imputations(run)))
    if run.model is not None:
        document.add("## The model's graph")
        graph = model_graph(run.model)
        key = "" if isinstance(graph, pd.DataFrame) else " Observations and data are grey."
        document.show("graph", graph, f"What depends on what.{key}")
    document.add("## The steps", f"{run.effort} {_times(run)}")
    if not (steps := _steps(run)).empty:
        rest = f" The first {MOST_ROWS} of {len(steps):,}." if len(steps) > MOST_ROWS else ""
        passes = _passes(run) if steps.columns.str.startswith("chain ").any() else ""
        document.show("steps", steps.head(MOST_ROWS), f"The updates in a sweep.{rest}{passes}")


def add_diagnostics(document: Document, run: Run) -> None:
    """Add ArviZ's plots of the chains, and a table of what the answers left out."""
    total = sum(map(run.size, run.variables))
    if plotted := _plotted(run):
        document.add("## Traces and diagnostics")
        if len(plotted) < total:
            document.add(
                f"The plots show {len(plotted)} of the {total:,} stored quantities: the leading "
                "answers and the slowest to mix, among those with a posterior spread."
            )
        warmup = "The warm-up is shaded." if run.warmup else "The warm-up was not stored."
        exact = " Exact answers are black." if run.exact.keys() & {x.name for x in plotted} else ""
        plots = [
            (chain_plots.trace, f"Traces, a colour for each chain. {warmup * bool(run.discarded)}"),
            (chain_plots.posterior, f"Posteriors, over the central 99.8% of the draws.{exact}"),
            (chain_plots.autocorrelation, "Autocorrelation: the sooner it dies, the better."),
            (chain_plots.ranks, "Rank plots: chains that agree stay near zero."),
        ]
        with style(), np.errstate(all="ignore"):
            for plot, caption in plots[: 4 if run.posterior.sizes["chain"] > 1 else 3]:
                document.show(plot.__name__, chain_plots.each(plot, run, plotted), caption)
    answers = run.elements(limit=MOST_ANSWERS)
    every = dict.fromkeys([*run.listed, *run.diagnosis.suspects[:MOST_SUSPECTS]])
    if not (rows := [element for element in every if element not in answers]):
        return
    caption = f"The stored quantities that are not among the answers. {run.effort}"
    if left_out := total - len(rows) - len(answers):
        caption += (
            f" The page leaves out {left_out:,} of {total:,} quantities and keeps the slowest to "
            "mix; the verdict screened them all. az.summary lists the rest."
        )
    document.add("## Other quantities")
    document.show("summary", estimates(run.tabulate(rows)), caption)


def conditions(run: Run) -> str:
    """Say what a model file was run with, since the verdict holds for nothing else."""
    settings = [
        f"{name} = {plain(value)}"
        for name, value in run.settings.items()
        if name not in UNLISTED and _is_brief(value) and (name != "tempering" or value)
    ]
    return f"This is the run with {'; '.join(settings)}." if settings else ""


def _is_brief(value: object) -> bool:
    parts = value if isinstance(value, tuple | list) else [value]
    return len(parts) <= MOST_CHAINS and all(isinstance(x, str | Number) for x in parts)


def imputations(run: Run) -> list[str]:
    """Say which outcomes had gaps, which PyMC samples with the parameters."""
    observed = run.trace.children.get("observed_data")
    known = {*run.posterior, *(run.model.named_vars if run.model is not None else ())}
    notes = []
    for part in observed.data_vars if observed is not None else ():
        name = str(part).removesuffix("_observed")
        if (gaps := f"{name}_unobserved") in known:
            count = run.size(gaps) if gaps in run.posterior else "Some"
            notes.append(f"{count} missing value(s) of {name} were imputed, as {gaps}.")
    return notes


def estimates(summary: pd.DataFrame) -> pd.DataFrame:
    """Keep a summary's usual columns, without those that are empty."""
    return summary[COLUMNS].dropna(axis="columns", how="all")


def _times(run: Run) -> str:
    attrs = run.trace["posterior"].attrs
    tasks = {"Compiling": attrs.get("compile_time"), "Sampling": attrs.get("sampling_time")}
    return " ".join(f"{task} took {plain(s, 2)} s." for task, s in tasks.items() if s is not None)


def _passes(run: Run) -> str:
    each = ", ".join(map(str, np.asarray(run.trace["sample_stats/passes"])[:MOST_CHAINS, -1]))
    return (
        " A chain's column gives the times that it ran each update in a sweep after tuning."
        f" The chains' passes over the plan in each sweep were {each}."
    )


def _steps(run: Run) -> pd.DataFrame:
    accept, scale = run.statistic("accept"), run.statistic("scale")
    if "plan" in run.trace["posterior"].attrs:
        steps = what_ran(run.trace).round(2)
        times = steps.filter(like="chain ")
        shown = 0 if (times == 1).all(axis=None) else MOST_CHAINS
        steps = steps.drop(columns=times.columns[shown:])
    else:
        stats = run.trace.children.get("sample_stats", xr.DataTree())
        for name, step in (("acceptance_rate", "NUTS"), ("accepted", "Metropolis")):
            if name in stats:
                accept[step] = float(stats[name].mean())
        steps = pd.DataFrame({"step": list(accept), "label": list(accept)})
    labels = steps.pop("label")
    steps = steps.assign(acceptance=labels.map(accept), scale=labels.map(scale))
    return steps.replace("", None).dropna(axis="columns", how="all")


def _plotted(run: Run) -> list[Element]:
    leading = run.elements(limit=MOST_ANSWERS)
    slowest = run.diagnosis.suspects[:1]
    usable = [
        element
        for element in dict.fromkeys([*slowest, *leading])
        if np.isfinite(run.estimate(element).ess + run.estimate(element).sd)
    ]
    return [e for e in dict.fromkeys([*leading, *slowest]) if e in usable[:MOST_PLOTTED]]
