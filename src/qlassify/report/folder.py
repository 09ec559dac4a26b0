"""The folder of a report, which may also hold files of the user's.

A list of what was written, with each file's hash, tells the two apart. Only a file that is still
as it was written is ever replaced or removed, but for an earlier report's page and results.
"""

import contextlib
import hashlib
import itertools
import json
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from qlassify._utils.errors import InputError
from qlassify._utils.files import check_output, replacing

PAGE, RESULTS, FIGURES, _LIST = "report.html", "results.json", "figures", ".report-files.json"
_NAME = re.compile(rf"({FIGURES}/)?[a-z0-9-]+\.[a-z]+")


def check_folder(folder: Path, *inputs: Path) -> None:
    """Make the folder. Raise now if a report cannot be written there, or would replace an input."""
    for place in folder, folder / FIGURES:
        if place.is_file():
            raise InputError(f"The output {place} is a file, where the report needs a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in PAGE, RESULTS, _LIST:
        check_output(folder / name, *inputs)
    taken = [path for path in (folder / RESULTS, folder / PAGE) if path.is_file()]
    if taken and b"qlassify" not in taken[0].read_bytes():
        raise InputError(f"{taken[0]} is not from an earlier report; choose another folder.")
    files = [source for source in inputs if source.is_file()]
    for name in _written(folder):
        check_output(folder / name, *files)
    if (folder / FIGURES).is_dir() and not os.access(folder / FIGURES, os.W_OK):
        raise InputError(f"There is no permission to write into {folder / FIGURES}.")


def safe_name(title: str) -> str:
    """A file name for any system, from the letters and digits of `title`."""
    return "-".join(re.findall("[a-z0-9]+", title.lower()))[:60] or "untitled"


@contextlib.contextmanager
def updating(folder: Path) -> Iterator[Callable[[str, Iterable[bytes]], str]]:
    """Gives a function that writes a file and returns its name, with a number in it if it was taken.

    Once all are written, the files left from an earlier report are removed.
    """
    old, new = _written(folder), {}
    (folder / FIGURES).mkdir(exist_ok=True)

    def write(wanted: str, pieces: Iterable[bytes]) -> str:
        stem, suffix = wanted.split(".")
        names = itertools.chain([wanted], (f"{stem}-{n}.{suffix}" for n in itertools.count(2)))
        name = next(n for n in names if n not in new and (n in old or _is_free(folder / n)))
        if name != wanted and wanted not in new:
            logging.getLogger("qlassify").warning(
                f"{folder / wanted} is not as a report left it, so it is kept; the new one is {name}."
            )
        with replacing(folder / name) as stream:
            stream.writelines(pieces)
        new[name] = _hash(folder / name)
        return name

    try:
        yield write
        for name in old.keys() - new.keys():
            (folder / name).unlink(missing_ok=True)
        old.clear()
    finally:
        with replacing(folder / _LIST) as stream:
            stream.write(json.dumps(old | new, indent=1).encode())


def _is_free(path: Path) -> bool:
    return not (path.exists() or path.is_symlink())


def _hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _written(folder: Path) -> dict[str, str]:
    """The hashes of the files that an earlier report wrote, and nobody has changed since."""
    try:
        listed = dict(json.loads((folder / _LIST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
    paths = {name: folder / name for name in listed if _NAME.fullmatch(str(name))}
    files = {name: path for name, path in paths.items() if path.is_file() and not path.is_symlink()}
    return {name: listed[name] for name, path in files.items() if _hash(path) == listed[name]}
