"""Read text tables, workbooks, Parquet, ARFF and SDF in pieces, with every cell as it was typed."""

import csv
import io
import itertools
import logging
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import chardet
import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from qlassify._utils.errors import InputError, MissingExtraError, listing, require
from qlassify._utils.limits import check_memory
from qlassify.data.cells import header_key
from qlassify.data.notation import Notation
from qlassify.data.readers import formats
from qlassify.data.readers.formats import Row
from qlassify.data.readers.layout import find_dialect, find_header

T = TypeVar("T")

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
LONGEST_LINE = 2**26  # characters

_CELLS_AT_ONCE = 500_000
_CELL_BYTES = 80  # a short Python string, and the pointers to it
_SAMPLE_BYTES, _SAMPLE_ROWS, _HEADER_ROWS = 2**22, 200, 20
# Code pages cannot be told apart from a few labels, so any but the Western one must be named.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_COMPRESSED = {".gz", ".bz2", ".xz", ".zip", ".zst"}


class _Float(str):
    """A workbook's number, which no decimal mark may reinterpret."""


class Table:
    """A table file. Iterating gives DataFrames whose index is each row's line in the file.

    Args:
        wanted: Names of columns that it should have, which mark its header.

    Attributes:
        notation: Reads its numbers and dates.
        target: The column that the format itself takes for the classes, if any.
        has_header: Without one, the columns are named 1, 2, and so on.
    """

    def __init__(
        self,
        path: Path,
        encoding: str | None = None,
        sheet: str | None = None,
        wanted: Collection[str] = (),
    ) -> None:
        self.path, self.encoding, self.sheet, self.wanted = path, encoding, sheet, wanted
        self.notation, self.has_header = Notation(), True
        self.target: str | None = None

    def __iter__(self) -> Iterator[pd.DataFrame]:
        try:
            yield from self._pieces()
        except (InputError, MissingExtraError, MemoryError, FileNotFoundError, PermissionError):
            raise
        except UnicodeDecodeError as error:
            raise InputError(
                f"{self.path} is not text in one encoding; save it as UTF-8, or give --encoding."
            ) from error
        except Exception as error:  # each format and compression has errors of its own
            raise InputError(f"{self.path} cannot be read as a table: {error}.") from error

    def _pieces(self) -> Iterator[pd.DataFrame]:
        name = Path(self.path.name.lower())
        suffix = Path(name.stem).suffix if name.suffix in _COMPRESSED else name.suffix
        if suffix in (".parquet", ".pq"):
            return self._parquet()
        if suffix in WORKBOOKS:
            exact = np.frompyfunc(lambda cell: float(cell) if type(cell) is _Float else cell, 1, 1)
            pieces = self._frames(*self._below_header(self._workbook()))
            return (pd.DataFrame(exact(f.to_numpy()), f.index, f.columns, object) for f in pieces)
        if suffix == ".arff":
            rows = formats.arff(self._lines())
            self.target = (names := next(rows)[1])[-1]
            return self._frames(names, rows)
        if suffix in (".sdf", ".sd"):
            rows = formats.sdf(self._lines(), self._lines())
            return self._frames(next(rows)[1], rows)
        return self._frames(*self._below_header(self._text()))

    def _parquet(self) -> Iterator[pd.DataFrame]:
        file = require("pyarrow.parquet", "tables").ParquetFile(self.path)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        batches = file.iter_batches(max(1, _CELLS_AT_ONCE // len(names)), columns=names)
        start = 1
        for batch in batches if file.metadata.num_rows else [file.read(names)]:
            frame = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
            frame = frame.astype({f.name: str for f in batch.schema if f.type.num_fields})  # lists
            frame = frame.astype({f.name: "boolean" for f in batch.schema if f.type == "bool"})
            yield frame.set_axis(pd.RangeIndex(start, start + len(frame), name="row"))
            start += len(frame)

    def _workbook(self) -> Iterator[Row]:
        require("python_calamine", "tables")
        options = {"header": None, "dtype": object, "na_filter": False}
        with pd.ExcelFile(self.path, engine="calamine") as book:
            names = book.sheet_names
            if self.sheet is not None and len(names) > 1:
                names = [name for name in names if header_key(name) == header_key(self.sheet)]
                if not names:
                    raise InputError(
                        f"{self.path} has no sheet {self.sheet!r}; its sheets are "
                        f"{listing(book.sheet_names)}."
                    )
            sheets = pd.read_excel(book, names, **options)
        tables = {name: sheet for name, sheet in sheets.items() if min(sheet.shape) > 1} or sheets
        sheet = max(tables.values(), key=lambda table: table.size)
        if len(rivals := _rivals(tables, sheet)) > 1:
            raise InputError(
                f"{self.path} has tables on the sheets {listing(rivals)}; choose one with --sheet."
            )
        for number, row in enumerate(sheet.to_numpy().tolist(), start=1):
            yield number, [_Float(cell) if isinstance(cell, float) else str(cell) for cell in row]

    def _lines(self) -> Iterator[str]:
        with get_handle(self.path, "rb", compression="infer", is_text=False) as file:
            sample = file.handle.read(_SAMPLE_BYTES)
        self.encoding = self.encoding or self._encoding_of(sample)
        with get_handle(self.path, "rb", compression="infer", is_text=False) as file:
            text = io.TextIOWrapper(file.handle, self.encoding, newline="")
            while line := text.readline(LONGEST_LINE):
                if len(line) > _CELLS_AT_ONCE:
                    self._check_length(line)
                yield line

    def _check_length(self, line: str) -> None:
        if len(line) == LONGEST_LINE:
            raise InputError(f"{self.path} has a line of over {LONGEST_LINE:,} characters.")
        cells = max(map(line.count, ",;\t| "))
        check_memory(16 * _CELL_BYTES * cells, f"A table {cells:,} cells wide", "use fewer columns")

    def _encoding_of(self, sample: bytes) -> str:
        if sample.isascii() and b"\0" not in sample:
            return "utf-8"
        options = {"include_encodings": _ENCODINGS, "no_match_encoding": "utf-8"}
        encoding = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, **options)["encoding"]  # type: ignore[arg-type]
        if encoding is None:
            raise InputError(f"{self.path} is not a text file; tables are CSV, Excel or Parquet.")
        if encoding == "Windows-1252":
            logging.getLogger("qlassify").info(
                "%s is read as Windows-1252; if its letters look wrong, give --encoding.", self.path
            )
        return encoding

    def _text(self) -> Iterator[Row]:
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
        lines = self._lines()
        head = _sample((line, len(line)) for line in lines)
        dialect = find_dialect(head, self.wanted)
        reader, done = dialect.reader(itertools.chain(head, lines)), 0
        try:
            for cells in reader:
                if len(cells) > 1:  # a single column has no separator to hint at anything
                    self.notation.separator = dialect.separator
                yield (done := reader.line_num), cells
        except csv.Error as error:
            raise InputError(
                f"Line {done + 1} of {self.path} has a stray quote or a vast cell ({error})."
            ) from None

    def _below_header(self, numbered: Iterable[Row]) -> tuple[list[str], Iterator[Row]]:
        """The names of the columns, and the rows that are data."""
        # A lone "" is how a table of one column holds an empty cell, so it is a row.
        rows = (row for row in numbered if row[1] == [""] or "".join(row[1]).strip(" \t\xa0\x1a"))
        head = _sample((row, 8 * len(row[1])) for row in rows)
        if not any("".join(cells) for _, cells in head):
            raise InputError(f"{self.path} is empty.")
        at, header = find_header([cells for _, cells in head], self.wanted, self.notation.separator)
        first, self.has_header = head[at][1], header is not None
        names = [name.strip() for name in header or map(str, range(1, len(first) + 1))]
        repeated = first if header else None  # exports that were pasted together repeat the header
        return names, (
            row
            for row in itertools.chain(head[at + self.has_header :], rows)
            if row[1] != repeated and (row[1] != [""] or len(names) == 1)
        )

    def _frames(self, names: list[str], rows: Iterator[Row]) -> Iterator[pd.DataFrame]:
        piece, columns = list(itertools.islice(rows, 1)), pd.Index(names, object)
        letters = sum(len(cell) for _, cells in piece for cell in cells)
        size = max(1, _CELLS_AT_ONCE // max(len(names), letters // _CELL_BYTES))
        piece += itertools.islice(rows, size - 1)
        while True:
            cells = [c if len(c) == len(names) else self._fit(n, c, names) for n, c in piece]
            index = pd.Index([line for line, _ in piece], int, name="line")
            block = np.array(cells, object).reshape(len(cells), len(names))
            yield pd.DataFrame(block, index, columns, object, copy=False)
            if not (piece := list(itertools.islice(rows, size))):
                return

    def _fit(self, line: int, cells: list[str], names: list[str]) -> list[str]:
        """A row of the wrong length, if the difference is only empty cells at the end."""
        if "".join(cells[len(names) :]).strip() or any(names[len(cells) :]):
            raise InputError(
                f"Line {line} of {self.path} has {len(cells)} cells, but the "
                f"{'header' if self.has_header else 'first row'} has {len(names)}; look for a "
                "missing or extra separator, a stray quote, or a note that is not a row."
            )
        return (cells + [""] * len(names))[: len(names)]


def _rivals(sheets: dict[str, pd.DataFrame], largest: pd.DataFrame) -> list[str]:
    """The sheets that are tables. One that is much smaller is notes, unless it has that header."""

    def names(rows: pd.DataFrame) -> list[list[str]]:
        top = rows.iloc[:_HEADER_ROWS].to_numpy().tolist()
        return [[header_key(cell) for cell in row if isinstance(cell, str)] for row in top]

    def is_header(row: list[str]) -> bool:  # rows to predict lack the target
        own = set(row)
        return len(row) >= max(len(header) - 1, 2) and row == [n for n in header if n in own]

    header = max(names(largest), key=lambda row: len(set(row) - {""}), default=[])
    return [
        name
        for name, sheet in sheets.items()
        if 4 * sheet.size > largest.size or any(map(is_header, names(sheet.iloc[:-2])))
    ]


def _sample(sized: Iterable[tuple[T, int]]) -> list[T]:
    """The first of some lines or rows, each given with its size: fewer if they are long."""
    found, total = [], 0
    for item, size in sized:
        found.append(item)
        total += size
        if len(found) == _SAMPLE_ROWS or (total > _SAMPLE_BYTES and len(found) >= 4):
            break
    return found
