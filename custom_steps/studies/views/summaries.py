"""Tables of runs."""

import warnings
from collections.abc import Sequence
from typing import Any

import arviz as az
import pandas as pd
import pymc as pm

from ..reporting.run import Run, Runs
from ..reporting.sections import COLUMNS
from .view import MAIN, Source, View


def estimates(
    *names: str, of: Source = MAIN, columns: Sequence[str] = COLUMNS, caption: str = ""
) -> View:
    """Tabulate the named variables, or the answers, in each run; `columns` are `Estimate`'s."""

    def rows(run: Run) -> pd.DataFrame:
        return run.summary(*names)[list(columns)].reset_index()

    return View(of, lambda runs: runs.stack(rows).dropna(axis="columns", how="all"), caption)


def mixing(*labels: str, of: Source = MAIN, caption: str = "") -> View:
    """Tabulate how each run mixed, beside the posterior means of the scalars in `labels`."""

    def row(run: Run) -> pd.DataFrame:
        cells = {
            "acceptance": ", ".join(f"{rate:.2f}" for rate in run.acceptance) or None,
            "burn_in": run.burn_in if run.warmup and not run.diagnosis.failures else None,
            "ess": run.ess,
            "rhat": run.rhat,
            **{f"mean of {label}": run[label].mean for label in labels},
            "disagreement": run.disagreement,
            "verdict": run.diagnosis.verdict,
        }
        return pd.DataFrame([cells])

    return View(of, lambda runs: runs.stack(row).dropna(axis="columns", how="all"), caption)


def loo(*, of: Source, caption: str = "") -> View:
    """Rank a grid's models by leave-one-out cross-validation, with ``az.compare``."""

    def score(run: Run) -> Any:
        trace = pm.compute_log_likelihood(run.trace.copy(), model=run.model, progressbar=False)
        with warnings.catch_warnings():  # The table counts the doubtful scores.
            warnings.filterwarnings("ignore", "Estimated shape parameter of Pareto")
            return az.loo(trace, pointwise=True)

    def rank(runs: Runs) -> pd.DataFrame:
        scores = {runs.label(run): score(run) for run in runs}
        ranking = az.compare(scores, round_to="none")[["elpd", "se", "p", "elpd_diff", "dse"]]
        doubtful = {name: int((s.pareto_k > s.good_k).sum()) for name, s in scores.items()}
        return ranking.assign(**{"high Pareto k": pd.Series(doubtful)}).rename_axis("model")

    return View(of, rank, caption)
