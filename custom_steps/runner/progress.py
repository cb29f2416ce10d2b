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
    bar = Progress(*columns, "sweeps", console=Console(stderr=True), auto_refresh=False)
    task = bar.add_task("Sampling", total=total)
    with _in_notebook(bar) if bar.console.is_jupyter else _in_terminal(bar) as refresh:

        def show(sweeps: Sequence[int]) -> None:
            bar.update(task, completed=min(sum(sweeps), total))
            refresh()

        yield show


@contextmanager
def _in_terminal(bar: Progress) -> Iterator[Callable[[], None]]:
    with bar:
        yield bar.refresh


@contextmanager
def _in_notebook(bar: Progress) -> Iterator[Callable[[], None]]:
    """Rich's own live display would need ipywidgets. An output that is replaced needs nothing."""
    from IPython.display import display

    output = display(bar.make_tasks_table(bar.tasks), display_id=True)
    yield lambda: output.update(bar.make_tasks_table(bar.tasks))
