"""Progress bars. They go to standard error, and only when that is a terminal."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress, TextColumn

_Item = TypeVar("_Item")


@contextmanager
def progress_bar(
    title: str, total: int, *, shown: bool = True
) -> Iterator[Callable[[int, str], None]]:
    """Yields a function that takes how much is done, and a note."""
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), TextColumn("{task.fields[note]}")
    hidden = not (shown and console.is_terminal)
    with Progress(*columns, console=console, disable=hidden, refresh_per_second=2) as bar:
        task = bar.add_task(title, total=total, note="")
        yield lambda done, note: bar.update(task, completed=done, note=note)


def tracked(items: Sequence[_Item], title: str, *, shown: bool = True) -> Iterator[_Item]:
    with progress_bar(title, len(items), shown=shown) as report:
        for done, item in enumerate(items, 1):
            yield item
            report(done, "")
