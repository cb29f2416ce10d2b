"""The saved results as Markdown and a plot: python -m benchmarks.report"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from scipy.stats import gmean

from .markdown import number, table
from .measure import ENOUGH_DRAWS
from .results import FOLDER, Record, model_results, succeeded
from .samplers import SAMPLERS
from .scoring import WANTED_ESS, figures, standings, waits

FLOOR, GOAL = 2, 25  # the least ratio wanted on any model, and as a geometric mean


def case_name(model: str, size: int) -> str:
    return model if size == 1 else f"{model} x{size}"


def title(sampler: str) -> str:
    return SAMPLERS[sampler].title


def speed_table(scored: pd.DataFrame, ratios: pd.DataFrame, seconds: pd.DataFrame) -> str:
    present = [name for name in SAMPLERS if name in scored.index.unique("sampler")]
    cells = scored.to_dict("index")

    def cell(*key: object) -> str:
        if key not in cells:
            return "not run"
        speed, verdict = cells[key]["ess_per_second"], cells[key]["verdict"]
        if verdict == "agrees":
            return number(speed)
        return verdict if np.isnan(speed) else f"({number(speed)}, {verdict})"

    def ratio(case: tuple[str, int]) -> str:
        value = ratios["ratio"].get(case)
        if value is None:
            return "none"
        return f"{number(value)}x" if value >= 1 else f"**{number(value)}x, slower**"

    def wait(case: tuple[str, int]) -> str:
        return " / ".join(map(number, seconds.loc[case])) if case in seconds.index else ""

    rows = [
        [case_name(*case), *(cell(*case, name) for name in present), ratio(case), wait(case)]
        for case in scored.droplevel("sampler").index.unique()
    ]
    last = "Against the best peer", f"Seconds to an ESS of {WANTED_ESS}, us / nutpie"
    return table(["Model", *map(title, present), *last], rows)


def headline(ratios: pd.DataFrame, cases: int) -> str:
    if ratios.empty:
        return "No model has a figure that counts for both us and a peer."
    ratio = ratios["ratio"]
    return (
        f"Geometric mean against the best peer: {number(gmean(ratio))}x, over {len(ratio)} of "
        f"{cases} cases. Lowest: {number(ratio.min())}x. Under {FLOOR}x: {(ratio < FLOOR).sum()}."
    )


def start_up_table(records: list[Record]) -> str:
    runs = pd.DataFrame(records)
    runs = runs[runs["size"] == 1].reindex(columns=[*runs.columns.union(["seconds", "peak_mb"])])
    medians = runs.groupby(["model", "sampler", "measure"])[["seconds", "peak_mb"]].median()
    present = [name for name in SAMPLERS if name in set(runs["sampler"])]

    def cell(model: str, sampler: str) -> str:
        fields = [
            ("cold", "seconds"),
            ("warm", "seconds"),
            ("cold", "peak_mb"),
            ("speed", "peak_mb"),
        ]
        values = [
            medians[field].get((model, sampler, measure), np.nan) for measure, field in fields
        ]
        return "{} / {} s, {} / {} MB".format(*("-" if np.isnan(v) else number(v) for v in values))

    rows = [[m, *(cell(m, name) for name in present)] for m in medians.index.unique("model")]
    return table(["Model", *map(title, present)], rows)


def notes(records: list[Record]) -> list[str]:
    def distinct(field: str, sampler: str) -> str:
        return "; ".join({r[field]: 0 for r in records if field in r and r["sampler"] == sampler})

    lines = [f"- Hardware: {'; '.join({record['hardware'] for record in records})}."]
    for name in SAMPLERS:
        timed = [r for r in records if r["sampler"] == name and "draws" in r]
        if advice := distinct("missing", name):
            lines.append(f"- **{title(name)} is missing**: {advice}.")
        elif not timed:
            lines.append(f"- {title(name)}: not run.")
        else:
            seeds = len({record["seed"] for record in timed})
            line = f"- {title(name)} ({distinct('version', name)}): medians over {seeds} seed(s)."
            if cut := [
                case_name(r["model"], r["size"]) for r in timed if r["draws"] < ENOUGH_DRAWS
            ]:
                cases = ", ".join(dict.fromkeys(cut))
                line += f" Under {ENOUGH_DRAWS:,} draws, so that warm-up weighs more: {cases}."
            lines.append(line)
    for record in (record for record in records if "failed" in record):
        case = case_name(record["model"], record["size"])
        lines.append(f"- {title(record['sampler'])} failed on {case}: {record['failed']}")
    return list(dict.fromkeys(lines))


def plot(ratios: pd.DataFrame, cases: pd.Index, path: Path) -> None:
    """Bars that start at level with the best peer, so that a loss points the other way."""
    ranked = ratios.reindex(cases).sort_values("ratio", na_position="first")
    figure = Figure(figsize=(8, 1.3 + 0.27 * len(ranked)), layout="constrained")
    axes = figure.subplots()
    for row, (peer, ratio) in enumerate(ranked.itertuples(index=False)):
        label, end = "no figure that counts", 1
        if not np.isnan(ratio):
            axes.barh(row, ratio - 1, left=1, color="#2166ac" if ratio >= 1 else "#b2182b")
            label, end = f"{number(ratio)}x {title(peer)}", max(ratio, 1)
        axes.annotate(label, (end, row), (4, 0), textcoords="offset points", va="center", size=9)
    axes.axvline(1, color="black", linewidth=1)
    for level in (FLOOR, GOAL):
        axes.axvline(level, color="0.85", linewidth=1, zorder=0)
    axes.set_yticks(range(len(ranked)), [case_name(*case) for case in ranked.index])
    axes.set_xscale("log")
    axes.set_xlim(min(0.5, ranked["ratio"].min() / 1.5), max(20, ranked["ratio"].max() * 4))
    axes.set_ylim(-0.7, len(ranked) - 0.3)
    axes.xaxis.set_major_locator(LogLocator(numticks=20))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel("Our effective draws per CPU second, over the best peer's (1 is level)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)


def render(records: list[Record], picture: Path) -> str:
    """The Markdown, which expects to be saved beside the picture."""
    parts = []
    if not (scored := figures(records)).empty:
        ratios = standings(scored)
        cases = scored.droplevel("sampler").index.unique()
        plot(ratios, cases, picture)
        parts += [
            headline(ratios, len(cases)),
            f"![Our speed over the best peer's, by model]({picture.name})",
            "Smallest bulk ESS per CPU second. A figure in brackets does not count.",
            speed_table(scored, ratios, waits(records)),
        ]
    if any(record["measure"] == "cold" and succeeded(record) for record in records):
        parts += [
            "Cold / warm start-up, and peak memory in the cold start / in the timed run.",
            start_up_table(records),
        ]
    return "\n\n".join([*parts, "\n".join(notes(records))])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("--results", type=Path, default=FOLDER, metavar="DIR")
    parser.add_argument("--plot", type=Path, metavar="PNG", help="default: DIR/performance.png")
    options = parser.parse_args()
    if not (records := model_results(options.results).records):
        parser.error(f"{options.results} has no results; run python -m benchmarks first")
    print(render(records, options.plot or options.results / "performance.png"))


if __name__ == "__main__":
    main()
