"""A study as a page, and the files that a run leaves behind."""

from pathlib import Path

import xarray as xr

from ..comparison.samplers import was_interrupted
from ..comparison.section import add_comparison
from ..reporting.document import Document, whole_file
from ..reporting.sections import add_diagnostics, add_overview
from .catalogue import description
from .prose import Prose
from .study import COMPARISON, Study

REPORT, TRACE = "report.html", "trace.nc"
INTERRUPTED = "The run was interrupted: these are the draws made until then."


def page(study: Study, prose: Prose | None = None) -> Document:
    """Write up whatever runs the study has made."""
    title, summary = description(study.file.path)
    document = Document(title, [summary])
    if study.main is not None:
        add_overview(document, study.main)
    if prose is not None:
        prose.add_to(document, study)
    if COMPARISON in study.groups:
        add_comparison(document, study.groups[COMPARISON], study.conditions)
    if study.main is not None:
        add_diagnostics(document, study.main)
    return document


def worked_page(study: Study) -> Document:
    """Make every run that the file declares, and write them up."""
    prose = Prose(study.file)
    return page(study.run(), prose)


def run_into(
    folder: Path,
    study: Study,
    *,
    main_only: bool = False,
    checkpoint: Path | None = None,
    progressbar: bool = False,
) -> None:
    """Run a study, replacing the trace and the report in a folder.

    The trace is saved as soon as it exists, so that nothing which fails later can cost the draws.
    On Ctrl-C, the runs made so far are written up before the interrupt goes on its way.
    """
    prose = Prose(study.file)
    try:
        if study.file.model is not None:
            trace = study.sample_main(checkpoint, progressbar)
            if was_interrupted(trace, draws=1):
                raise KeyboardInterrupt
            try:
                main = study.finish_main(trace)
            finally:
                _save(trace, folder)
            if was_interrupted(trace, main.settings["draws"]):
                main.caveat = f"{main.caveat} {INTERRUPTED}".strip()
                raise KeyboardInterrupt
            if not main_only:
                study.run_sweeps()
                study.run_comparison()
        document = page(study, prose)
    except BaseException:
        if study.main is not None:
            page(study).write_html(folder / REPORT)
        raise
    document.write_html(folder / REPORT)


def _save(trace: xr.DataTree, folder: Path) -> None:
    with whole_file(folder / TRACE) as draft:
        trace.to_netcdf(draft, engine="h5netcdf")
        (folder / REPORT).unlink(missing_ok=True)  # it describes the trace being replaced
