"""Print the CPU time that each method needs for the same error: `python -m benchmarks.evidence`."""

import argparse
import logging
import time
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
import pymc as pm

import custom_steps as cs

from .. import markdown
from .models import CASES, Case

ERROR = 0.01


def ours(case: Case, count: int) -> list[float]:
    """Each estimate is a whole call on a new model, so planning and tuning count every time."""
    calls = (cs.evidence(case.model(), None, k, False, mcse=ERROR) for k in range(count))
    return [found.log_evidence for found in calls]


def smc(case: Case, count: int) -> list[float]:
    """Each chain of one call is an estimate. They run in this process, which counts their time."""
    options = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 1}
    trace = pm.sample_smc(model=case.model(summed=True), chains=count, cores=1, **options)
    stages = trace["sample_stats"]["log_marginal_likelihood"].to_numpy().reshape(count, -1)
    return [pd.Series(np.hstack(chain)).dropna().iloc[-1] for chain in stages]


def measure(method: Callable[[Case, int], list[float]], case: Case, count: int) -> list[float]:
    """An estimate's error and seconds, and the seconds for a mean of such that has `ERROR`."""
    method(case, 1)  # Fills the caches of compiled code.
    started = time.process_time()
    estimates = method(case, count)
    seconds = (time.process_time() - started) / count
    square = np.mean(np.square(np.array(estimates) - case.exact()))
    return [square**0.5, seconds, seconds * square / ERROR**2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--estimates", type=int, default=12, help="from each method")
    arguments = parser.parse_args()
    logging.getLogger("pymc").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    rows = []
    for name in arguments.model:
        mine, theirs = (measure(x, CASES[name](), arguments.estimates) for x in (ours, smc))
        rows.append([name, *map(markdown.number, [*mine, *theirs, theirs[-1] / mine[-1]])])
    columns = [f"{who}: {x}" for who in ("Ours", "SMC") for x in ("error", "s", f"s for {ERROR}")]
    print(markdown.table(["Model", *columns, "Ratio"], rows))


if __name__ == "__main__":
    main()
