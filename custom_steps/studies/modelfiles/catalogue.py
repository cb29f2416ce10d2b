"""The bundled model files. This module imports nothing slow, so that listing them is instant."""

import ast
from pathlib import Path

_PACKAGE = Path(__file__).parents[2]
# A wheel holds the models inside the package; a checkout holds them beside it.
FOLDER = (_PACKAGE if (_PACKAGE / "models").is_dir() else _PACKAGE.parent) / "models"
_BUGS_SUFFIXES = (".bug", ".bugs", ".jag", ".jags", ".model", ".txt")
_STUDY = ".study.py"


def bundled() -> dict[str, Path]:
    """Return each bundled model's file, by name. Names that start with ``_`` are helpers."""
    files = sorted(FOLDER.glob("[!_]*.py"))
    return {path.stem: path for path in files if not path.name.endswith(_STUDY)}


def find(name_or_file: str | Path) -> Path:
    """Return the file meant by a bundled model's name or by a path."""
    if path := bundled().get(str(name_or_file)):
        return path
    if Path(name_or_file).is_file():
        return Path(name_or_file).resolve()
    raise FileNotFoundError(
        f"{name_or_file} is neither a file nor a bundled model ({', '.join(bundled())})"
    )


def study_of(path: Path) -> Path:
    """Return the place beside a model file for its exact answers, grids of runs and views."""
    return path.with_suffix(_STUDY)


def is_bugs(path: Path) -> bool:
    return path.suffix.lower() in _BUGS_SUFFIXES


def description(path: Path) -> tuple[str, str]:
    """Return a file's title and summary: the first line of its docstring, and the rest."""
    if is_bugs(path):
        return path.stem, ""
    docstring = ast.get_docstring(ast.parse(path.read_bytes(), str(path))) or path.stem
    title, _, summary = docstring.partition("\n")
    return title.removesuffix("."), summary.strip()
