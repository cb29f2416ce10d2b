"""The sections that every report has, and ``cs.report``, which puts them in order."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from custom_steps.diagnostics import GOOD_ESS, GOOD_RHAT, Element, what_ran
from custom_steps.figures import style

from . import chain_plots
from .document import Document
from .graph import model_graph
from .run import MOST_ANSWERS, MOST_ROWS, Run, describe_errors
from .text import inline

MOST_PLOTTED = 6
MOST_SUSPECTS = 5
MOST_CHAINS = 8  # that get a column in the table of steps
COLUMNS = ["mean", "sd", "lower", "upper", "mcse", "ess", "rhat", "exact", "error"]
VERDICTS = {
    "converged": "The chains converged.",
    "run longer": "Run the chains for longer before relying on these answers.",
    "not converged": "The chains did not converge. Do not rely on these answers.",
}


def report(
    trace: xr.DataTree,
    path: str | PathLike[str] = "report.html",
    *,
    model: pm.Model | None = None,
    title: str = "Posterior report",
    var_names: Sequence[str] | None = None,
    exact: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write one self-contained HTML report on a trace from ``cs.sample`` or ``pm.sample``.

    Parameters
    ----------
    trace : DataTree
        Sample with ``discard_tuned_samples=False`` to see the burn-in.
    path : path
        The file to write.
    model : Model, optional
        For the graph. Defaults to the model in context, if there is one.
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
        The file written.
    """
    path = Path(path)
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists; pass overwrite=True to replace it")
    if "posterior" not in trace.children:
        raise ValueError("the trace has no posterior group")
    names = [var_names] if isinstance(var_names, str) else var_names or ()
    model = model or pm.Model.get_context(error_if_none=False)
    run = Run(trace, model, names, lambda: exact or {})
    document = Document(title)
    add_overview(document, run)
    add_diagnostics(document, run)
    document.write_html(path)
    return path


def add_overview(document: Document, run: Run) -> None:
    """Add the answers with the verdict, the model's graph and the steps."""
    answers = run.summary()
    headline, reasons = map(inline, verdict(run))
    document.add("## Answers", f"> **{headline}** {reasons}")
    total = sum(map(run.size, run.leading))
    rest = f" These are the first {len(answers)} of {total:,}." if total > len(answers) else ""
    document.show("answers", estimates(answers), f"Posterior means and 95% intervals.{rest}")
    document.add(describe_errors(answers["error"].to_numpy()), *map(inline, imputations(run)))
    if run.model is not None:
        document.add("## The model's graph")
        caption = "What depends on what. Where it is drawn, observations and data are grey."
        document.show("graph", model_graph(run.model), caption)
    document.add("## The steps", _effort(run))
    if not (steps := _steps(run)).empty:
        rest = f" The first {MOST_ROWS} of {len(steps):,}." if len(steps) > MOST_ROWS else ""
        document.show(
            "steps", steps.head(MOST_ROWS), f"The updates in a sweep.{rest}{_passes(run)}"
        )


def add_diagnostics(document: Document, run: Run) -> None:
    """Add ArviZ's plots of the chains, and the full table."""
    total = sum(map(run.size, run.variables))
    if plotted := _plotted(run):
        document.add("## Traces and diagnostics")
        if len(plotted) < total:
            document.add(
                f"The plots show {len(plotted)} of the {total:,} stored quantities: the leading "
                "answers and the slowest to mix, among those with a posterior spread."
            )
        burn_in = "The burn-in is shaded." if run.warmup else "The warm-up was not stored."
        plots = [
            (chain_plots.traces, f"Traces, a colour for each chain. {burn_in}"),
            (chain_plots.posteriors, "Marginal posteriors, over the central 99.8% of the draws."),
            (chain_plots.autocorrelations, "Autocorrelation: the sooner it dies, the better."),
            (chain_plots.ranks, "Rank plots: chains that agree stay near zero."),
        ]
        with style(), np.errstate(all="ignore"):
            for plot, caption in plots[: 4 if run.posterior.sizes["chain"] > 1 else 3]:
                document.show(plot.__name__, plot(run, plotted), caption)
    rows = list(dict.fromkeys([*run.listed, *run.diagnosis.suspects[:MOST_SUSPECTS]]))
    caption = "95% equal-tailed intervals, the MCSE of the mean, bulk ESS and rank R-hat."
    if len(rows) < total:
        caption += (
            f" The table leaves out {total - len(rows):,} of {total:,} quantities and keeps the "
            "slowest to mix; the verdict screened them all. az.summary lists the rest."
        )
    document.add("## Posterior summary")
    document.show("summary", estimates(run.tabulate(rows)), caption)


def verdict(run: Run) -> tuple[str, str]:
    """Say whether to trust the answers, and why."""
    diagnosis = run.diagnosis
    reasons = diagnosis.failures + diagnosis.doubts or [
        f"The largest R-hat is {run.rhat:.3f} (at most {GOOD_RHAT} is wanted) and the smallest "
        f"effective sample size is {run.ess:,.0f} (at least {GOOD_ESS})."
    ]
    if run.posterior.sizes["chain"] == 1:
        reasons = [*reasons, "With one chain, R-hat can only compare its two halves."]
    headline = VERDICTS[diagnosis.verdict]
    return f"{run.caveat} {headline}".strip(), " ".join(reasons)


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


def _effort(run: Run) -> str:
    attrs, sizes = run.trace["posterior"].attrs, run.posterior.sizes
    facts = {
        "Sampler": run.settings.get("sampler"),
        "Data": run.settings.get("data") if isinstance(run.settings.get("data"), str) else None,
        "Chains": sizes["chain"],
        "Draws in each": sizes["draw"],
        "Warm-up": attrs.get("tuning_steps"),
        "Thinning": attrs.get("thin") if attrs.get("thin", 1) > 1 else None,
        "Seed": run.settings.get("seed"),
        "Seconds to compile": attrs.get("compile_time"),
        "Seconds to sample": attrs.get("sampling_time"),
    }
    return " ".join(f"{name}: {inline(v, 2)}." for name, v in facts.items() if v is not None)


def _passes(run: Run) -> str:
    if "passes" not in (stats := run.trace.children.get("sample_stats", xr.DataTree())):
        return ""
    each = ", ".join(map(str, stats.dataset["passes"].values[:MOST_CHAINS, -1]))
    return (
        " A chain's column gives the times that it ran each update in a sweep after tuning."
        f" The chains' passes over the plan in each sweep were {each}."
    )


def _steps(run: Run) -> pd.DataFrame:
    accept, scale = run.statistic("accept"), run.statistic("scale")
    if "plan" in run.trace["posterior"].attrs:
        steps = what_ran(run.trace).round(2)
        steps = steps.drop(columns=steps.filter(like="chain ").columns[MOST_CHAINS:])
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
