"""Values as Markdown. Everything from a user passes through here, and stays text."""

import re
from numbers import Integral, Real

import numpy as np
import pandas as pd

HEADINGS = {
    "lower": "2.5%",
    "upper": "97.5%",
    "mcse": "MCSE",
    "ess": "ESS",
    "rhat": "R-hat",
    "error": "error / MCSE",
    "mc_variance": "variance of the mean",
    "mc_lower": "mean - 1.96 MCSE",
    "mc_upper": "mean + 1.96 MCSE",
    "ess_per_second": "ESS / s",
    "compile_seconds": "compile (s)",
    "sampling_seconds": "sampling (s)",
    "disagreement": "gap / MCSE",
    "burn_in": "burn-in (sweeps)",
}
FORMATS = {
    "rhat": ".3f",
    "error": "+z.1f",
    "disagreement": ".1f",
    "ess": ",.0f",
    "mcse": ".2g",
    "mc_variance": ".2g",
    "compile_seconds": ".1f",
    "sampling_seconds": ".3g",
    "ess_per_second": ".3g",
}
MISSING = "\N{EN DASH}"


class Markdown(str):
    """Text that is already Markdown, and is not to be escaped."""


def plain(value: object, digits: int = 4) -> str:
    """Write a value for people: numbers to a few significant digits, lists with commas."""
    if isinstance(value, np.ndarray) or hasattr(value, "to_numpy"):
        value = np.asarray(value).tolist()
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}" if abs(int(value)) >= 10_000 else str(value)
    if isinstance(value, Real):
        number = float(value)
        if np.isnan(number):
            return MISSING
        large = 10**digits - 1 <= abs(number) < 1e12
        return plain(round(number)) if large else f"{number:.{digits}g}"
    if isinstance(value, list | tuple):
        return ", ".join(plain(item, digits) for item in value)
    return MISSING if value is None else str(value)


def counted(number: int, noun: str) -> str:
    """Write "1 chain" or "4 chains"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def inline(value: object, digits: int = 4) -> Markdown:
    """Write a value on one line, with no character left that Markdown would act on."""
    if isinstance(value, Markdown):
        return value
    line = " ".join(plain(value, digits).split())
    return Markdown(re.sub(r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line))


def readable(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn a DataFrame's cells and headings into text. A meaningful index becomes a column."""
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(names=[name or " " for name in frame.index.names])
    cells = {
        HEADINGS.get(str(name), name): [_cell(value, FORMATS.get(str(name))) for value in column]
        for name, column in frame.items()
    }
    return pd.DataFrame(cells, dtype=object)


def table(frame: pd.DataFrame) -> Markdown:
    """Write a DataFrame as a table, with numbers to the right."""
    if frame.empty:
        return Markdown("None.")
    numeric = {HEADINGS.get(str(name), name) for name in frame.select_dtypes("number")}
    columns = [
        [inline(name), "--:" if name in numeric else ":--", *map(inline, column)]
        for name, column in readable(frame).items()
    ]
    return Markdown("\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)))


def _cell(value: object, spec: str | None) -> str:
    if spec and isinstance(value, float) and abs(value) < 1e9:
        return plain(float(format(value, spec))) if spec.endswith("g") else format(value, spec)
    return value if isinstance(value, Markdown) else plain(value)
