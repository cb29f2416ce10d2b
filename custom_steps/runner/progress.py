"""The progress bar."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


@contextmanager
def progress_bar(shown: bool, total: int) -> Iterator[Callable[[Sequence[int]], None]]:
    """Yields a function that brings the bar up to date with each chain's sweeps."""
    if not shown:
        yield lambda _: None
        return
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, "sweeps", console=Console(stderr=True), auto_refresh=False) as bar:
        task = bar.add_task("Sampling", total=total)
        yield lambda sweeps: bar.update(task, completed=min(sum(sweeps), total), refresh=True)
