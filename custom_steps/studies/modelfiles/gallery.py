"""``make reports``: a Markdown page for each bundled model, and their index.

Run it as ``python -m custom_steps.studies.modelfiles.gallery FOLDER [NAME ...]``.
"""

import os
import re
import shutil
import sys
from collections import defaultdict
from pathlib import Path

import pandas as pd

from ..reporting.document import Document
from ..reporting.text import Markdown, inline, table
from .catalogue import bundled, description
from .loading import load_model
from .pages import worked_page
from .study import Study

# A section answers the questions that its heading ends with: "Burn-in (questions A.3, A.4)".
QUESTIONS = re.compile(r"(?P<title>.*) \(questions? (?P<numbers>.+)\)")


def write_page(name: str, folder: Path) -> None:
    """Run a bundled model, and replace its page."""
    file = load_model(name)
    document = worked_page(Study(file))
    links = [
        f"[{inline(path.name)}]({Path(os.path.relpath(path, folder / name)).as_posix()})"
        for path in [*file.sources, file.path.with_suffix(".md")]
    ]
    document.blocks.insert(1, f"Made from {', '.join(links)}.")
    if (folder / name).exists():
        shutil.rmtree(folder / name)
    document.write_markdown(folder / name)


def index(folder: Path) -> Document:
    """List the pages in a folder, and the section of them that answers each exercise question."""
    models = []
    answers: dict[str, list[tuple[str, Markdown]]] = defaultdict(list)
    for name, path in bundled().items():
        if not (page := folder / name / "README.md").exists():
            continue
        models.append((Markdown(f"[{inline(name)}]({name}/README.md)"), description(path)[0]))
        exercise = load_model(name).exercise
        for title, anchor in Document("", [page.read_text(encoding="utf-8")]).headings():
            if match := QUESTIONS.fullmatch(title):
                link = f"[{inline(name)}: {inline(match['title'])}]({name}/README.md#{anchor})"
                answers[exercise] += [(n, Markdown(link)) for n in match["numbers"].split(", ")]
    document = Document("Reports")
    document.add(
        "A worked report for each bundled model. `make reports` writes them, and "
        "`custom-steps run NAME` writes the same page as HTML.",
        table(pd.DataFrame(models, columns=["model", "subject"], dtype=object)),
    )
    for exercise, rows in sorted(answers.items()):
        rows.sort(key=lambda row: row[0])
        frame = pd.DataFrame(rows, columns=["question", "answered in"], dtype=object)
        document.add(f"## {inline(exercise)}", table(frame))
    return document


def main(folder: str, *names: str) -> None:
    """Write the named models' pages, or all of them, and the index."""
    for name in names or bundled():
        print(name, flush=True)
        write_page(name, Path(folder))
    index(Path(folder)).write_markdown(Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
