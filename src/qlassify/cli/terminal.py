"""Everything that is printed. Text from users' files can never act on the terminal."""

import contextlib
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import NoReturn

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _inert(text: object) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def say(*lines: object) -> None:
    """Print results, one line each."""
    for line in lines:
        print(_inert(line), flush=True)


def fail(message: str) -> NoReturn:
    """End with an error."""
    print(f"Error: {_inert(message)}", file=sys.stderr)
    raise SystemExit(1)


def show_table(rows: Iterable[Iterable[object]], indent: str = "") -> None:
    """Print aligned columns."""
    cells = [[_inert(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    say(*((indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells))


class Notices(logging.Handler):
    """Shows the library's log messages, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        print(_inert(record.getMessage()), file=sys.stderr)


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int | None], None]]:
    """A bar on standard error, and the function that takes the steps done and their total."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None, visible=False)  # a solved model reports no steps
        yield lambda done, total: bar.update(task, completed=done, total=total, visible=True)
