"""The table and the plot of `docs/performance.md`, from `standings.csv`."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import gmean

from .markdown import number, table
from .report import FLOOR
from .results import model_results
from .scoring import figures, standings

STANDINGS = Path(__file__).with_name("standings.csv")
PLOT = Path(__file__).parents[1] / "docs/performance.png"

KINDS = {
    "Regressions": "breeding censored earnings loss_curves mesquite regression toy votes",
    "Hierarchies": "crossed epilepsy genes radon rats robust_mixed seeds site_counts surgical "
    "wide_uniforms",
    "Item response": "bones irt_hierarchy irt_ratings irt_regression",
    "Variable selection": "horseshoe logistic_selection prostate spike_slab",
    "Mixtures": "five_normals mixture overlapping stick_breaking topics two_normals",
    "Hidden chains, change points": "basketball change_point coal forward_algorithm hmm",
    "Capture, occupancy": "capture_b capture_tbh capture_th dipper occupancy spatial_capture",
    "Unknown counts": "jellyfish n_mixture survey yearly_counts",
    "Time series": "arma downloads garch",
    "Smooths, maps": "bym2 crash_gp crash_splines elections gp_latent gp_marginal",
}
KIND_OF = {model: kind for kind, models in KINDS.items() for model in models.split()}


def saved_standings() -> pd.DataFrame:
    ratios = pd.read_csv(STANDINGS)
    return ratios.assign(kind=[KIND_OF[model] for model in ratios["model"]])


def summary(ratios: pd.DataFrame) -> str:
    def row(kind: str, own: pd.Series) -> list[str]:
        return [kind, str(own.size), *(f"{number(x)}x" for x in (gmean(own), min(own), max(own)))]

    rows = [row(kind, ratios["ratio"][ratios["kind"] == kind]) for kind in KINDS]
    header = "Kind", "Cases", "Geometric mean", "Least", "Most"
    return table(header, [*rows, row("All", ratios["ratio"])])


def plot(ratios: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(8, 4.6), layout="constrained")
    axes = figure.subplots()
    rows = ratios["kind"].map(list(KINDS).index)
    for peer, colour, marker in ("nutpie", "#2166ac", "o"), ("JAGS", "#d95f02", "s"):
        own = ratios["peer"].str.startswith(peer.lower())
        style = {"color": colour, "marker": marker, "alpha": 0.7}
        axes.scatter(ratios["ratio"][own], rows[own], label=f"Best peer: {peer}", **style)
    losses = ratios[ratios["ratio"] < FLOOR]
    for kind, own in losses.groupby("kind"):
        at = np.min(own["ratio"]), list(KINDS).index(kind)
        names = ", ".join(own.sort_values("ratio")["model"])
        axes.annotate(names, at, (-8, 7), textcoords="offset points", size=8)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(KINDS)), list(KINDS))
    axes.set(xscale="log", xlabel="Our effective draws per CPU second, over the best peer's")
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter("{x:,g}x")
    axes.grid(axis="y", color="0.92")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overview", description=__doc__)
    parser.add_argument("results", type=Path, nargs="*", help="races to take new standings from")
    if folders := parser.parse_args().results:
        races = (standings(figures(model_results(folder).records)) for folder in folders)
        pd.concat(races).sort_index().to_csv(STANDINGS, float_format="%.3g")
    ratios = saved_standings()
    plot(ratios, PLOT)
    print(summary(ratios))


if __name__ == "__main__":
    main()
