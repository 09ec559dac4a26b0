"""Draw a report's figures, on several cores where workers cost nothing, and write their files."""

import base64
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeAlias

from qlassify._utils.threads import one_thread
from qlassify._utils.workers import as_finished, may_fork
from qlassify.comparison.runs import Record
from qlassify.report.folder import FIGURES, safe_name
from qlassify.report.gallery import Picture
from qlassify.report.plots.style import vector_files

Write: TypeAlias = Callable[[str, Iterable[bytes]], str]  # as `updating` gives it


def embedded(pictures: Iterable[Picture], prefix: str, write: Write) -> list[Record]:
    """Write the files of each that has something to show, and return what a page needs of them."""
    listed, records = list(pictures), []
    calls = [partial(_drawn, *each) for each in enumerate(listed)][::-1]  # the last are the slowest
    drawn = as_finished(calls, None, fork=True) if may_fork() else (call() for call in calls)
    for number, inches, contents in sorted(drawn):
        if contents:
            picture, svg = listed[number], base64.b64encode(contents["svg"]).decode()
            stem = f"{FIGURES}/{prefix}{safe_name(picture.name)}"
            records.append(
                {
                    "title": picture.title,
                    "caption": picture.caption,
                    "inches": picture.zoom * inches,
                    "address": f"data:image/svg+xml;base64,{svg}",
                    "files": [write(f"{stem}.{kind}", [data]) for kind, data in contents.items()],
                }
            )
    return records


def _drawn(number: int, picture: Picture) -> tuple[int, float, dict[str, bytes]]:
    with one_thread():
        figure = picture.figure() if callable(picture.figure) else picture.figure
        return number, figure.get_figwidth(), vector_files(figure) if figure.axes else {}
