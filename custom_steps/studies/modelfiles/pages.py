"""A study as a page, and the files that a run leaves behind."""

from pathlib import Path

import xarray as xr

from ..comparison.samplers import AUTOMATIC, PYMCS, steps_of, was_interrupted
from ..comparison.section import add_comparison
from ..reporting.agreement import from_exact
from ..reporting.document import Document, whole_file
from ..reporting.handwritten import handwritten_steps
from ..reporting.run import Run, Runs
from ..reporting.sections import add_diagnostics, add_overview
from ..reporting.verdict import Verdict, automatic_run, judge, judge_at_once
from .catalogue import description
from .prose import Prose
from .study import COMPARISON, Study

REPORT, TRACE = "report.html", "trace.nc"
INTERRUPTED = "The run was interrupted: these are the draws made until then."


def verdict_on(study: Study) -> Verdict | None:
    """Judge the main run, with whatever further run and checks that takes."""
    if (run := study.main) is None:
        return None
    if run.settings["sampler"] == AUTOMATIC:
        return judge(run, witnesses=_rivals(study, run))
    given = steps_of(study.setup.model, study.setup.sampler)
    steps = [] if given is None else handwritten_steps(run, given)
    if not steps and from_exact(run):
        return judge(run)
    study.announce("the checks of the sampler")
    return judge(run, steps, automatic_run(run))


def _rivals(study: Study, main: Run) -> Runs:
    """PyMC's runs in the comparison, if they are of the same model and can reach the same modes."""
    if COMPARISON not in study.groups or study.conditions or main.settings.get("tempering"):
        return Runs([])
    compared = study.groups[COMPARISON]
    return Runs((x for x in compared if x.settings["sampler"] in PYMCS), failures=compared.failures)


def page(study: Study, prose: Prose | None = None, verdict: Verdict | None = None) -> Document:
    """Write up whatever runs the study has made."""
    title, summary = description(study.file.path)
    document = Document(title, [summary])
    if study.main is not None:
        add_overview(document, study.main, verdict or judge_at_once(study.main))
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
    return page(study.run(), prose, verdict_on(study))


def run_into(
    folder: Path,
    study: Study,
    *,
    main_only: bool = False,
    checkpoint: Path | None = None,
    progressbar: bool = False,
) -> Verdict | None:
    """Run a study, replace the trace and the report in a folder, and return the verdict.

    The trace is saved as soon as it exists, so that nothing which fails later can cost the draws.
    On Ctrl-C, the runs made so far are written up before the interrupt goes on its way.
    """
    prose, verdict = Prose(study.file), None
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
                study.run_grids()
                study.run_comparison()
        verdict = verdict_on(study)
        document = page(study, prose, verdict)
    except BaseException:
        if study.main is not None:
            page(study, verdict=verdict).write_html(folder / REPORT)
        raise
    document.write_html(folder / REPORT)
    return verdict


def _save(trace: xr.DataTree, folder: Path) -> None:
    with whole_file(folder / TRACE) as draft:
        trace.to_netcdf(draft, engine="h5netcdf")
        (folder / REPORT).unlink(missing_ok=True)  # it describes the trace being replaced
