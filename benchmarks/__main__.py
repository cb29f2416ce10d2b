"""Race us against the peers. Finished runs are kept, and skipped unless --again is given."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from . import measure, models
from .isolation import isolated
from .markdown import number
from .report import case_name, render
from .results import FOLDER, Record, model_results
from .samplers import SAMPLERS

MEASURES = ["start-up", "speed"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--model", nargs="+", choices=models.NAMES + models.POSTERIORDB_NAMES)
    add("--posteriordb", type=Path, metavar="DIR", help="run the second race, on the data in DIR")
    add("--size", nargs="+", type=int, choices=[1, 10], default=[1, 10])
    add(
        "--sampler",
        "--peer",
        nargs="+",
        choices=SAMPLERS,
        default=[x for x in SAMPLERS if x != "nimble"],
    )
    add("--nimble", action="store_true", help="add NIMBLE, which compiles for a minute a run")
    add("--measure", nargs="+", choices=MEASURES, default=MEASURES)
    add("--seeds", type=int, default=3, help="how many (default: 3)")
    add("--limit", type=float, default=10, help="CPU seconds for a slow chain (default: 10)")
    add("--again", action="store_true", help="replace the results of the runs selected")
    add("--results", type=Path, metavar="DIR")
    options = parser.parse_args()
    if options.posteriordb:
        if not (options.posteriordb / "data" / "data").is_dir():
            parser.error(
                f"{options.posteriordb} has no data/data: name a posterior_database folder"
            )
        os.environ["POSTERIORDB"] = str(options.posteriordb.resolve())
    names = models.POSTERIORDB_NAMES if options.posteriordb else models.NAMES
    if others := set(options.model or ()) - set(names):
        parser.error(f"{min(others)} is in the other race; --posteriordb chooses the second")
    options.model = options.model or names
    options.results = options.results or FOLDER / ("posteriordb" if options.posteriordb else "")
    return options


def jobs(options: argparse.Namespace) -> Iterator[Record]:
    """The samplers take turns on each model, so that a drift in the machine touches all alike."""
    samplers = dict.fromkeys(options.sampler + ["nimble"] * options.nimble)
    seeds = range(1, options.seeds + 1)
    for seed, model, size, sampler in product(seeds, options.model, options.size, samplers):
        if not SAMPLERS[sampler].can_run(models.load(model)):
            continue
        job = {"sampler": sampler, "model": model, "size": size, "seed": seed}
        if "start-up" in options.measure and size == 1:
            yield job | {"measure": "warm"}
        if "speed" in options.measure and size in models.sizes(model):
            yield job | {"measure": "speed"}


def perform(job: Record, options: argparse.Namespace) -> Iterator[Record]:
    arguments = [job[field] for field in ("sampler", "model", "size", "seed")]
    if job["measure"] == "speed":
        cache = options.results.resolve() / "cache"
        yield job | isolated(measure.speed, *arguments, options.limit, cache=cache)
        return
    # A warm start is the second of two in the same new cache.
    with tempfile.TemporaryDirectory() as empty:
        for name in ("cold", "warm"):
            yield (
                job | {"measure": name} | isolated(measure.start_up, *arguments, cache=Path(empty))
            )


def progress(record: Record) -> str:
    if "ess" in record:
        fields = ("ess_per_second", "ess", "draws", "cpu_time")
        outcome = "{} ESS/s ({} of {} draws in {} s)".format(*(number(record[f]) for f in fields))
    elif "seconds" in record:
        outcome = f"{record['measure']} start in {number(record['seconds'])} s"
    else:
        outcome = f"failed: {record['failed']}" if "failed" in record else "missing"
    case = case_name(record["model"], record["size"])
    return f"{case:20}{record['sampler']:17}seed {record['seed']}  {outcome}"


def main() -> None:
    options = parse_options()
    results = model_results(options.results)
    selected = list(jobs(options))
    pending = [job for job in selected if options.again or not results.has(job)]
    if kept := len(selected) - len(pending):
        print(f"Keeping {kept} earlier results from {results.path}; --again replaces them.")
    for job in pending:
        for record in perform(job, options):
            results.add(record)
            print(progress(record), flush=True)
    print("\n" + render(results.records, options.results / "performance.png"))


if __name__ == "__main__":
    main()
