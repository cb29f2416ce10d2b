"""The ``custom-steps`` command. PyMC is imported only once a sub-command needs it."""

import argparse
import ast
import os
import sys
import tempfile
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import custom_steps as cs

from .modelfiles import catalogue
from .modelfiles.settings import EFFORT

if TYPE_CHECKING:
    import pandas as pd

    from .modelfiles.study import Study

FAILED, UNTESTED, INTERRUPTED = 1, 3, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = _parser().parse_args(arguments)
    status = None
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            # The readers and the report already say which values are imputed.
            warnings.filterwarnings("ignore", "Data in .* contains missing values")
            status = options.action(options)
            sys.stdout.flush()
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        _say("interrupted")
        return INTERRUPTED
    except Exception as error:
        if options.traceback:
            raise
        _say(f"error: {_cause(error, Path(getattr(options, 'model', '')))}")
        return FAILED
    return status or 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="custom-steps", description=cs.__doc__)
    parser.set_defaults(traceback=False)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(action: Any, *parents: argparse.ArgumentParser) -> argparse.ArgumentParser:
        name, summary = action.__name__.strip("_"), action.__doc__
        sub = commands.add_parser(name, help=summary, description=summary, parents=parents)
        sub.set_defaults(action=action)
        return sub

    model = argparse.ArgumentParser(add_help=False)
    add = model.add_argument
    add("model", metavar="NAME_OR_FILE", help="a bundled model's name, a model file or a BUGS file")
    add("--sampler", metavar="S", help="one of the file's, or automatic, nuts, nutpie or pymc")
    add("--data", metavar="FILE", type=Path, action="append", help="your data; once for each file")
    add("--inits", metavar="FILE", help="initial values, for a BUGS file")
    add("--set", metavar="NAME=VALUE", type=_setting, action="append", help="any other setting")
    add("--traceback", action="store_true", help="show the whole traceback of an error")

    sampling = argparse.ArgumentParser(add_help=False)
    add = sampling.add_argument
    add("--draws", metavar="N", type=int, help="draws to keep in each chain")
    add("--tune", metavar="N", type=int, help="warm-up sweeps in each chain")
    add("--chains", metavar="N", type=int, help="the number of chains")
    add("--thin", metavar="N", type=int, help="keep one sweep in N")
    add("--seed", metavar="N", type=int, help="the random seed (default: 1)")
    add("--overwrite", action="store_true", help="replace an earlier result")

    command(_list)
    add = command(_run, model, sampling).add_argument
    add("--out", metavar="DIR", type=Path, help="where to write (default: out/NAME)")
    add("--checkpoint", metavar="DIR", type=Path, help="save the main run as it goes, and resume")
    add("--main-only", action="store_true", help="skip the grids and the comparison")
    add = command(_compare, model, sampling).add_argument
    add("--out", metavar="DIR", type=Path, help="also write DIR/comparison.html")
    command(_plan, model)
    add = command(_check, model).add_argument
    add("--seed", metavar="N", type=int, help="the random seed (default: 1)")
    return parser


def _list(options: argparse.Namespace) -> None:
    """List the bundled models."""
    for name, path in catalogue.bundled().items():
        print(f"{name:<22}{catalogue.description(path)[0]}")


def _run(options: argparse.Namespace) -> None:
    """Sample a model, and write report.html and trace.nc."""
    folder = options.out or Path("out", catalogue.find(options.model).stem)
    from .modelfiles.pages import REPORT, TRACE, run_into
    from .reporting.sections import estimates, imputations

    study = _study(options)
    files = [folder / REPORT, folder / TRACE]
    _claim(files, options.overwrite)
    earlier = {file: file.stat().st_mtime_ns for file in files if file.exists()}
    extras = {"main_only": options.main_only, "checkpoint": options.checkpoint}
    try:
        verdict = run_into(folder, study, progressbar=sys.stdout.isatty(), **extras)
        if study.main is not None:
            _print_table(estimates(study.main.summary()))
            print(study.main.effort, *imputations(study.main), verdict, sep="\n")
    finally:
        for file in files:
            if file.exists() and file.stat().st_mtime_ns != earlier.get(file):
                print(f"Wrote {file}")


def _compare(options: argparse.Namespace) -> None:
    """Race a model's samplers against the automatic plan and PyMC's own."""
    from .comparison.race import comparison_table
    from .modelfiles.pages import page

    study = _study(options)
    file = options.out and options.out / "comparison.html"
    if file:
        _claim([file], options.overwrite)
    table = comparison_table(study.run_comparison(capped=False))
    _print_table(table.drop(columns="note"))
    notes = [f"{name}: {note}" for name, note in table["note"].items() if note]
    print(*filter(None, [study.conditions, *notes]), sep="\n")
    if file:
        page(study).write_html(file)
        print(f"Wrote {file}")


def _plan(options: argparse.Namespace) -> None:
    """Show the step that each variable gets, automatically or from --sampler."""
    from .comparison.samplers import AUTOMATIC, BUILT_IN, steps_of

    options.sampler = options.sampler or AUTOMATIC
    if options.sampler != AUTOMATIC and options.sampler in BUILT_IN:
        raise ValueError(f"{options.sampler} is not one of our samplers, so it has no plan")
    setup = _study(options).setup
    print(cs.plan(model=setup.model, step=steps_of(setup.model, setup.sampler)))


def _check(options: argparse.Namespace) -> int:
    """Test each step of a model's samplers, or of --sampler, with cs.check."""
    from .comparison.samplers import AUTOMATIC, PYMCS, steps_of
    from .reporting.run import FALSE_ALARM

    study, found = _study(options), set()
    chosen = [study.chosen["sampler"]] if "sampler" in study.chosen else list(study.file.samplers)
    for name in (names := chosen or [AUTOMATIC]):
        if name in PYMCS:
            raise ValueError(f"{name} is not one of our samplers, so it has no steps to check")
        study.announce(f"the checks of {name}")
        setup = study.file.setup(**study.chosen | {"sampler": name})
        result = cs.check(
            steps_of(setup.model, setup.sampler) or cs.plan(setup.model),
            false_alarm_rate=FALSE_ALARM / len(names),
            random_seed=setup.settings["seed"],
            model=setup.model,
        )
        print(f"{name}:", *(f"  {verdict}" for verdict in result.verdicts), sep="\n", flush=True)
        found |= {verdict.verdict for verdict in result.verdicts}
    if "fails" in found:
        print("A sampler is wrong.")
        return FAILED
    print("No step fails, but some are untested." if "untested" in found else "Every step passes.")
    return UNTESTED if "untested" in found else 0


def _study(options: argparse.Namespace) -> Study:
    from .modelfiles.loading import load_model
    from .modelfiles.study import Study

    file = load_model(options.model)
    flags = {name: getattr(options, name, None) for name in ("sampler", "inits", *EFFORT)}
    chosen = dict(options.set or ()) | {name: v for name, v in flags.items() if v is not None}
    if options.data:
        file, chosen["data"] = file.with_files(options.data)
    return Study(file, chosen, announce=lambda name: _say(f"running {name}"))


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        return name, ast.literal_eval(value)
    except ValueError, SyntaxError:
        return name, value


def _claim(files: list[Path], overwrite: bool) -> None:
    """Make sure, before any sampling, that the files may be written and can be."""
    if not overwrite and (taken := [file for file in files if file.exists()]):
        raise FileExistsError(f"{taken[0]} exists; choose another --out, or add --overwrite")
    files[0].parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=files[0].parent).close()


def _print_table(frame: pd.DataFrame) -> None:
    from .reporting.text import readable

    print(readable(frame).to_string(index=False))


def _cause(error: Exception, model: Path) -> str:
    """Put an error on one line, with the line of the user's own files that led to it."""
    if isinstance(error, cs.DataError):
        return str(error)
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: {error.msg}"
    source = catalogue.bundled().get(str(model), model.resolve())
    places = [
        f"{frame.filename}, line {frame.lineno}: "
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).is_absolute() and Path(frame.filename).parent == source.parent
    ]
    message = getattr(error, "message", None) or str(error)
    explained = message and isinstance(error, ValueError | OSError)
    kind = "" if explained else f"{type(error).__name__}: "
    return "".join([*places[-1:], kind, " ".join(str(message).split())])


def _say(message: str) -> None:
    print(f"custom-steps: {message}", file=sys.stderr, flush=True)
