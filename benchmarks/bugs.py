"""Race JAGS on the same BUGS files: those in programs/, or else the classic suite."""

import argparse
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
from scipy.stats import gmean

import custom_steps as cs
from custom_steps.bugs.data import read_values

from . import programs
from .isolation import isolated
from .markdown import number, table
from .measure import timed_chain
from .posterior import agree
from .results import FOLDER, Results, succeeded
from .samplers import Run, Sampler
from .samplers.bugs import Jags, as_r_list
from .samplers.python import ONE_QUIET_CHAIN, side_by_side

TOLERANCE = 0.15  # The suite's own, in posterior standard deviations.
CHECKED_ESS = 2000  # A mean's error is then a seventh of that.


@dataclass(frozen=True)
class Case:
    """`reference` has the mean and the standard deviation of each of the suite's elements."""

    model: Path
    data: Any
    inits: Any
    WATCHED: list[str]
    reference: dict[str, tuple[float, float]]


def scripts(suite: Path) -> Iterator[str]:
    for script in sorted(suite.glob("vol*/*/test*.cmd")):
        if script.with_name(f"bench-{script.stem}.R").exists():
            yield str(script.relative_to(suite).with_suffix(""))


def load(name: str, suite: str) -> Case:
    if not suite:
        data, inits, watched = programs.INPUTS[name](np.random.default_rng(0))
        return Case(programs.FOLDER / f"{name}.bug", data, inits, watched, {})
    script = Path(suite, f"{name}.cmd")
    text = script.read_text()
    files = {
        word: script.with_name(x) for word, x in re.findall(r'^(\w+) in "?([^"\s]+)', text, re.M)
    }
    bench = script.with_name(f"bench-{script.stem}.R")
    columns = read_values(bench, {"benchstats"}, "bench")[0]["benchstats"].reshape(-1, 4)
    # A table has its rows' names first, and a single row has none.
    quoted = re.findall(r'"([^"]+)"', bench.read_text().partition("<-")[2])
    names = (
        quoted[: len(columns)]
        if len(quoted) > 4
        else re.findall(r"^monitor (\S+?),?\s", text, re.M)
    )
    reference = {x: (mean, sd) for x, (mean, sd, *_) in zip(names, columns, strict=True)}
    watched = [x for x, (_, sd) in reference.items() if sd > 0]
    inits = files.get("inits", files.get("parameters"))
    return Case(files["model"], files["data"], inits, watched, reference)


class JagsOnFiles(Jags):
    def write_inputs(self) -> None:
        text = self.model.model.read_text()

        def source(values: Any) -> str:
            if isinstance(values, Path):
                return f"read.jagsdata({str(values)!r})"
            return as_r_list(values, text) if values else "list()"

        # JAGS's own command ignores the other initial values, which rjags refuses.
        stochastic = ", ".join(map(repr, re.findall(r"([\w.]+)\s*(?:\[.*?\])?\s*~", text)))
        (self.folder / "model.bug").write_text(text)
        (self.folder / "inputs.R").write_text(
            f"data <- {source(self.model.data)}\nstart <- {source(self.model.inits)}\n"
            f"start <- start[names(start) %in% c({stochastic})]\n"
        )


class UsOnFiles(Sampler):
    version, fewest_draws = "this checkout", 2000

    @cached_property
    def read(self) -> pm.Model:
        sources = (
            x if isinstance(x, Path | None) else vars(x)
            for x in (self.model.data, self.model.inits)
        )
        return cs.read_bugs(self.model.model, *sources)

    def elements(self, labels: list[str], draws: int, tune: int, seed: int) -> Run:
        parts = [re.findall(r"[^\[\],]+", label) for label in labels]
        names = list({name: 0 for name, *_ in parts})
        trace = cs.sample(
            draws, tune, var_names=names, random_seed=seed, model=self.read, **ONE_QUIET_CHAIN
        )
        posterior = trace["posterior"]
        columns = [
            posterior[name].values[(0, slice(None), *(int(i) - 1 for i in at))]
            for name, *at in parts
        ]
        return Run(side_by_side(columns, draws), posterior.attrs["cpu_time"], trace.nbytes)

    def run(self, draws: int, tune: int, seed: int) -> Run:
        return self.elements(self.model.WATCHED, draws, tune, seed)


def measure(sampler: str, name: str, suite: str, seed: int, limit: float) -> dict[str, Any]:
    case: Any = load(name, suite)
    kind = JagsOnFiles if sampler == "jags" else UsOnFiles
    with closing(kind(case, case.data)) as instance:
        result = timed_chain(instance, seed, limit)
        if isinstance(instance, UsOnFiles) and case.reference:
            draws = int(
                min(CHECKED_ESS * result["draws"] / max(result["ess"], 1), 50 * result["draws"])
            )
            means = instance.elements(list(case.reference), draws, 1000, seed).draws.mean(axis=0)
            expected, spreads = np.transpose(list(case.reference.values()))
            errors = abs(means - expected) / np.maximum(spreads, 1e-9)
            result["error"] = float(errors.max())
            result["too_far"] = [
                x for x, error in zip(case.reference, errors, strict=True) if not error <= TOLERANCE
            ]
    return result


def render(results: Results, names: list[str]) -> str:
    rows, ratios = [], []
    for name in names:
        ours, theirs = (
            results.latest.get((name, x), {"failed": "not run"}) for x in ("us", "jags")
        )
        speeds = [
            number(x["ess_per_second"]) if succeeded(x) else x.get("failed", "missing")
            for x in (ours, theirs)
        ]
        ratio = verdict = error = ""
        if succeeded(ours) and succeeded(theirs) and theirs["ess"]:
            ratios.append(ours["ess_per_second"] / theirs["ess_per_second"])
            ratio, verdict = (
                f"{number(ratios[-1])}x",
                "yes" if agree(ours["summary"], theirs["summary"]) else "**no**",
            )
        if "error" in ours:
            error = " ".join([f"{ours['error']:.2f}", *(f"**{x}**" for x in ours["too_far"])])
        rows.append([name, *speeds, ratio, verdict, error])
    headline = (
        f"Geometric mean: {number(gmean(ratios or [np.nan]))}x, over {len(ratios)} of "
        f"{len(names)} programs. Under 2x: {sum(x < 2 for x in ratios)}."
    )
    columns = ["Program", "cs.sample", "JAGS", "Ratio", "Agrees", "Worst mean, in the suite's sd"]
    return f"{headline}\n\n{table(columns, rows)}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.bugs", description=__doc__)
    add = parser.add_argument
    add("--suite", type=Path, metavar="DIR", help="the classic-bugs folder that NIMBLE installs")
    add("--program", default="", metavar="REGEX", help="only those whose names match")
    add("--sampler", nargs="+", choices=["us", "jags"], default=["us", "jags"])
    add("--limit", type=float, default=10, help="CPU seconds for a slow chain (default: 10)")
    add("--again", action="store_true", help="replace the results of the runs selected")
    add("--results", type=Path, default=FOLDER, metavar="DIR")
    options = parser.parse_args()
    suite = str(options.suite.resolve()) if options.suite else ""
    names = [
        x
        for x in (scripts(Path(suite)) if suite else programs.INPUTS)
        if re.search(options.program, x)
    ]
    results = Results(options.results / "bugs.jsonl", ["program", "sampler"])
    for job in ({"program": name, "sampler": x} for name in names for x in options.sampler):
        if options.again or not results.has(job):
            arguments = job["sampler"], job["program"], suite, 1, options.limit
            results.add(
                job | isolated(measure, *arguments, cache=options.results.resolve() / "cache")
            )
    print(render(results, names))


if __name__ == "__main__":
    from . import bugs  # Under this name, other processes can find `measure`.

    bugs.main()
