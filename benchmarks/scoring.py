"""Which runs count, and how we stand against the best peer."""

import pandas as pd

from .posterior import agree
from .results import Record
from .samplers import US

# Below this, neither the ESS nor the standard errors can be trusted.
FEWEST_EFFECTIVE_DRAWS = 50
WANTED_ESS = 400


def verdict(run: Record, runs: list[Record]) -> str:
    """One of: missing, failed, too short, unchecked, disagrees, agrees.

    A peer must agree with any other sampler. We must agree with the most precise peer that does.
    """
    for problem in ("missing", "failed"):
        if problem in run:
            return problem
    if run["ess"] < FEWEST_EFFECTIVE_DRAWS:
        return "too short"
    witnesses = [
        other
        for other in runs
        if (other["model"], other["size"]) == (run["model"], run["size"])
        and other["sampler"] != run["sampler"]
        and other.get("ess", 0) >= FEWEST_EFFECTIVE_DRAWS
    ]
    if not witnesses:
        return "unchecked"
    if run["sampler"] == US:
        sound = [peer for peer in witnesses if verdict(peer, runs) == "agrees"]
        witnesses = sorted(sound, key=lambda peer: peer["ess"])[-1:]
    agrees = any(agree(run["summary"], other["summary"]) for other in witnesses)
    return "agrees" if agrees else "disagrees"


def figures(records: list[Record]) -> pd.DataFrame:
    """By model, size and sampler: the median ESS per second over seeds, and whether it counts.

    A peer is judged by its runs that count. One run of ours that does not count voids our figure.
    """
    runs = [record for record in records if record["measure"] == "speed"]
    table = pd.DataFrame(runs).reindex(columns=["model", "size", "sampler", "ess_per_second"])
    table["verdict"] = [verdict(run, runs) for run in runs]
    rows = {}
    for key, seeds in table.groupby(["model", "size", "sampler"]):
        good = seeds["verdict"] == "agrees"
        counts = good.all() if key[-1] == US else good.any()
        shown = seeds[good] if counts else seeds[~good]
        rows[key] = (shown["ess_per_second"].median(), shown["verdict"].iloc[0])
    index = pd.MultiIndex.from_tuples(list(rows), names=["model", "size", "sampler"])
    return pd.DataFrame(list(rows.values()), index, ["ess_per_second", "verdict"])


def standings(scored: pd.DataFrame) -> pd.DataFrame:
    """By model and size, where both count: the best peer, and our figure over its figure."""
    rows = []
    for (model, size), group in scored[scored["verdict"] == "agrees"].groupby(["model", "size"]):
        speeds = group["ess_per_second"].droplevel(["model", "size"])
        if US in speeds and not (peers := speeds.drop(US)).empty:
            rows.append((model, size, peers.idxmax(), speeds[US] / peers.max()))
    table = pd.DataFrame(rows, columns=["model", "size", "peer", "ratio"])
    return table.set_index(["model", "size"])


def waits(records: list[Record]) -> pd.DataFrame:
    """By model and size: our seconds and nutpie's from a new model to `WANTED_ESS`.

    Compiling is taken from the first run of a model, as later ones find it in the caches.
    """
    runs = pd.DataFrame([record for record in records if "first_overhead" in record])
    if runs.empty:
        return runs
    runs["side"] = runs["sampler"].str.removesuffix("_low_rank")
    sweeps = runs["tune"] + WANTED_ESS * runs["draws"] / runs["ess"]
    runs["sampling"] = sweeps * runs["cpu_time"] / (runs["tune"] + runs["draws"])
    sides = ["model", "size", "side"]
    sampling = runs.groupby([*sides, "sampler"])["sampling"].median().groupby(sides).min()
    seconds = runs.groupby(sides)["first_overhead"].max() + sampling
    return seconds.unstack().reindex(columns=[US, "nutpie"]).dropna()
