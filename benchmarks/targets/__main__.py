"""Measure the speed targets, and print them all as a Markdown table."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from ..isolation import isolated
from ..markdown import number, table
from ..results import FOLDER, Record, Results
from . import ising, scaling, starts, steps

TARGETS = {
    function.__name__: function
    for function in (
        steps.hand_written,
        steps.sweep_against_metropolis,
        steps.labels_in_pm_sample,
        steps.handed_to_nuts,
        ising.flips,
        ising.flips_against_pymc,
        ising.clusters,
        starts.start_times,
        scaling.two_cores,
        scaling.ten_times_the_data,
        scaling.memory,
        scaling.many_parameters,
    )
}


def rows(record: Record) -> Iterator[list[str]]:
    for problem in ("missing", "failed"):
        if problem in record:
            yield [record["target"], "", "", f"**{problem}**", record[problem]]
    for finding in record.get("findings", ()):
        value, least, most = finding["value"], finding["least"], finding["most"]
        goal, status = "", ""
        if least is not None or most is not None:
            goal = f"at least {least:,}" if most is None else f"at most {most:,}"
            met = value >= least if most is None else value <= most
            status = "met" if met else "**missed**"
        yield [finding["what"], number(value), goal, status, finding["detail"]]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.targets", description=__doc__)
    parser.add_argument(
        "targets",
        nargs="*",
        choices=TARGETS,
        metavar="TARGET",
        help=f"any of {', '.join(TARGETS)}; by default, those with no result yet",
    )
    parser.add_argument("--again", action="store_true", help="measure every target anew")
    parser.add_argument("--results", type=Path, default=FOLDER, metavar="DIR")
    options = parser.parse_args()
    results = Results(options.results / "targets.jsonl", ["target"])
    pending = [name for name in TARGETS if options.again or not results.has({"target": name})]
    for name in options.targets or pending:
        print(f"Measuring {name}", flush=True)
        cache = options.results.resolve() / "cache"
        results.add({"target": name} | isolated(TARGETS[name], cache=cache))
    latest = {record["target"]: record for record in results.records}
    lines = [row for name in TARGETS if name in latest for row in rows(latest[name])]
    print("\n" + table(["What", "Measured", "Target", "", "Detail"], lines))


if __name__ == "__main__":
    main()
