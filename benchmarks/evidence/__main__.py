"""Print the CPU time that each method needs for the same error: `python -m benchmarks.evidence`.

An error falls as the square root of the time, so the cost of one is the mean squared error times
the CPU seconds of a run.
"""

import argparse
import logging
import time
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
import pymc as pm

import custom_steps as cs
from benchmarks.evidence.models import CASES, Case

ERROR = 0.01


def ours(model: pm.Model, seed: int) -> list[float]:
    return [cs.evidence(model, random_seed=seed, progressbar=False).log_evidence]


def smc(model: pm.Model, seed: int) -> list[float]:
    """Each chain is an estimate by itself. They run in this process, which counts their time."""
    options = {"progressbar": False, "compute_convergence_checks": False}
    trace = pm.sample_smc(model=model, chains=4, cores=1, random_seed=seed, **options)
    stages = trace["sample_stats"]["log_marginal_likelihood"].to_numpy()
    return [pd.Series(np.hstack(chain)).dropna().iloc[-1] for chain in stages]


def measure(method: Callable[..., list[float]], case: Case, seeds: int, **form: bool) -> dict:
    method(case.model(**form), 0)  # Fills the caches of compiled code.
    started = time.process_time()
    runs = [method(case.model(**form), seed) for seed in range(1, seeds + 1)]
    errors = np.ravel(runs) - case.exact()
    seconds, square = (time.process_time() - started) / errors.size, np.mean(errors**2)
    return {"error": square**0.5, "s": seconds, f"s for {ERROR}": seconds * square / ERROR**2}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", choices=list(CASES), default=list(CASES))
    parser.add_argument("--seeds", type=int, default=12, help="estimates from each method")
    arguments = parser.parse_args()
    logging.getLogger("pymc").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    rows = {}
    for name in arguments.models:
        case = CASES[name]()
        mine = measure(ours, case, arguments.seeds)
        theirs = measure(smc, case, -(-arguments.seeds // 4), summed=True)
        rows[name] = pd.concat({"cs.evidence": pd.Series(mine), "SMC": pd.Series(theirs)})
        rows[name]["ratio", ""] = theirs[f"s for {ERROR}"] / mine[f"s for {ERROR}"]
    print(pd.DataFrame(rows).T.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
