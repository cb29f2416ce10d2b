"""``cs.compare``: its runs, its table and its plot."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from matplotlib.figure import Figure

from custom_steps.figures import COLOURS, EXACT, WIDTH, plain_log_ticks, style

from ..reporting.run import MOST_ANSWERS, Run, Runs, tolerance
from ..reporting.text import plain
from .samplers import (
    AUTOMATIC,
    BUILT_IN,
    PYMC,
    PYMCS,
    RivalFailed,
    Sampler,
    draw,
    rivals,
    run_jobs,
    was_interrupted,
    why_not_nuts,
)


def compare(
    samplers: Mapping[str, Sampler] | None = None,
    *,
    draws: int = 1000,
    tune: int = 1000,
    chains: int = 4,
    random_seed: int | None = None,
    initvals: Any = None,
    var_names: Sequence[str] | None = None,
    exact: Mapping[str, Any] | None = None,
    model: pm.Model | None = None,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Run several samplers on one model, each for the same number of draws on one core.

    The automatic plan, PyMC's NUTS and, if it is installed, nutpie always take part. Where NUTS
    cannot sample the model, PyMC's default assignment of steps does, and its row says why.

    Parameters
    ----------
    samplers : mapping, optional
        Lists of steps, by name.
    draws, tune, chains, random_seed, initvals, var_names, model
        As for ``cs.sample``.
    exact : mapping, optional
        Exact posterior means by variable name. Without them, agreement is with NUTS.
    executor : concurrent.futures.Executor, optional
        Runs the samplers side by side. Times are fair only if each gets a core to itself.

    Returns
    -------
    DataFrame
        A row for each sampler: ``sweeps`` in a chain after tuning, ``compile_seconds``,
        ``sampling_seconds`` (tuning included), the
        smallest bulk ``ess``, ``ess_per_second``, the largest ``rhat``, the largest
        ``disagreement`` of a mean in MCSE, what that is ``against``, a ``verdict`` and a ``note``.
        `plot_comparison` draws it.
    """
    model = pm.modelcontext(model)
    if not isinstance(samplers, Mapping | None):
        raise TypeError("samplers must map names to steps, as in {'gibbs': [step, step]}")
    entrants = with_rivals(samplers or {}, model)
    seeds = np.random.default_rng(random_seed).integers(2**30, size=len(entrants)).tolist()
    options: dict[str, Any] = {"draws": draws, "tune": tune, "chains": chains, "cores": 1}
    options |= {"initvals": initvals, "var_names": var_names, "progressbar": False}
    jobs = [
        partial(draw, model, sampler, random_seed=seed, **options)
        for sampler, seed in zip(entrants.values(), seeds, strict=True)
    ]
    runs, failures = [], {}
    for name, trace in zip(entrants, run_jobs(jobs, executor), strict=True):
        if isinstance(trace, RivalFailed):
            failures[name] = str(trace)
            continue
        if was_interrupted(trace, draws):
            raise KeyboardInterrupt
        runs.append(Run(trace, model, var_names or (), lambda: exact or {}, {"sampler": name}))
    return comparison_table(Runs(runs, failures=failures))


def with_rivals(samplers: Mapping[str, Sampler], model: pm.Model) -> dict[str, Sampler]:
    """Add the built-in samplers to a user's own."""
    if taken := set(samplers) & set(BUILT_IN):
        raise ValueError(f"{taken.pop()!r} names a built-in sampler; call yours something else")
    return {**samplers, **{name: name for name in rivals(model)}}


def comparison_table(runs: Runs) -> pd.DataFrame:
    """Tabulate the cost, the mixing and the agreement of one run for each sampler."""
    named = {run.settings["sampler"]: run for run in runs}
    # Prefer a reference that shares no code with our steps, and that converged.
    candidates = [name for name in (*PYMCS, AUTOMATIC) if name in named]
    reference = min(
        candidates,
        key=lambda name: (bool(named[name].diagnosis.failures), not named[name].converged),
    )
    rows: dict[str, dict[str, Any]] = {}
    for name, run in named.items():
        summary = run.tabulate(run.listed)
        against, gaps = "exact", summary["error"]
        if summary["exact"].isna().all():
            against, gaps = reference, _gaps(run, named[reference])
        gap = np.nan if against == name else gaps.abs().max()
        judged = [run] if against == "exact" else [run, named[reference]]
        trusted = not any(each.diagnosis.failures for each in judged)
        disagrees = trusted and gap > tolerance(gaps.count(), min(each.ess for each in judged))
        rows[name] = {
            "sweeps": run.sweeps,
            "compile_seconds": run.trace["posterior"].attrs["compile_time"],
            "sampling_seconds": run.seconds,
            "ess": run.ess,
            "ess_per_second": run.ess / run.seconds,
            "rhat": run.rhat,
            "disagreement": gap,
            "against": against,
            "verdict": "disagrees" if disagrees else run.diagnosis.verdict,
            "note": _note(name, run),
        }
    rows |= {name: {"verdict": "failed", "note": note} for name, note in runs.failures.items()}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("sampler")


def plot_comparison(table: pd.DataFrame) -> Figure:
    """Plot the speed and the agreement in a table from `compare`."""
    good = table["verdict"] == "converged"
    names = [f"{n}" if v == "converged" else f"{n} ({v})" for n, v in table["verdict"].items()]
    colours = np.where(good, COLOURS[0], COLOURS[-1]).tolist()
    rate = table["ess_per_second"]
    with style():
        figure = Figure(figsize=(WIDTH, 0.3 * len(table) + 0.9))
        speed, gap = figure.subplots(1, 2, sharey=True, width_ratios=[2, 1])
        bars = speed.barh(names, rate.fillna(0), color=colours)
        speed.bar_label(bars, [plain(float(f"{value:.3g}")) for value in rate], padding=3)
        speed.set(xscale="log", xlabel="smallest bulk ESS per second (log scale)")
        if rate.notna().any():
            speed.set_xlim(rate.min() / 10, rate.max() * 5)
        plain_log_ticks(speed)
        speed.invert_yaxis()
        gap.barh(names, table["disagreement"].fillna(0), color=colours)
        gap.axvline(tolerance(MOST_ANSWERS), color=EXACT, linestyle=":")
        gap.set(xlabel=f"largest gap from {table['against'].iloc[0]}, in MCSE")
    return figure


def _gaps(run: Run, reference: Run) -> pd.Series:
    ours, theirs = run.tabulate(run.listed), reference.tabulate(reference.listed)
    return (ours["mean"] - theirs["mean"]) / np.hypot(ours["mcse"], theirs["mcse"])


def _note(name: str, run: Run) -> str:
    notes = [run.caveat]
    if name == PYMC and run.model is not None:
        notes += [why_not_nuts(run.model), "This is PyMC's default assignment of steps."]
    if run.divergences:
        notes.append(
            f"It diverged in {run.divergences:,} of the draws, as a Hamiltonian path does in a "
            "funnel or at a hard limit, so no other sampler is held to it."
        )
    return " ".join(filter(None, notes))
