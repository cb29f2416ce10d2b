"""A comparison as a section of a report."""

from collections import defaultdict

from ..reporting.document import Document
from ..reporting.run import Runs
from ..reporting.text import inline
from .race import comparison_table, plot_comparison


def add_comparison(document: Document, runs: Runs, conditions: str = "") -> None:
    """Add the table, its notes and its plot."""
    table = comparison_table(runs)
    samplers = defaultdict(list)
    for run in runs:
        samplers[run.effort].append(run.settings["sampler"])
    efforts = [f"For {', '.join(names)}: {effort}" for effort, names in samplers.items()]
    against = table["against"].iloc[0]
    document.add(
        "## Samplers compared",
        f"Each sampler ran its chains in turn on one core. {inline(conditions)}",
    )
    caption = (
        "Sampling time includes the warm-up. ESS is the smallest and R-hat the largest of any "
        "quantity. The gap is the largest distance of a posterior mean from "
        + ("its exact value." if against == "exact" else f"that of {against}.")
        + f" {' '.join(efforts if len(efforts) > 1 else samplers)}"
    )
    document.show("comparison", table.drop(columns=["against", "note"]), caption)
    notes = table["note"][table["note"] != ""]
    document.add("\n".join(f"- **{inline(name)}**: {inline(note)}" for name, note in notes.items()))
    caption = "Speed and agreement. Chance alone rarely takes a gap past the dotted line."
    document.show("comparison", plot_comparison(table), caption)
