"""What the plots share: their look, their panels, and how they are saved."""

import contextlib
import io
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib as mpl
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from qlassify.comparison.results import Comparison
from qlassify.comparison.runs import Record

COLOURS = {
    "quantum": "#5b3fd1",
    "control": "#9d8de3",
    "classical": "#6b7785",
    "custom": "#2a9d8f",
    "sweep": "#c9c2ee",
}
GREY, ORANGE, GREEN = "#6b7785", "#d9642b", "#17805c"
PAGE = 7.2  # inches: a figure across both columns of a journal
MOST_TICKS = 40

_PALETTE = [COLOURS["quantum"], ORANGE, GREEN, GREY, "#2b8fd9", "#c9a100", "#c23b8b", "#7a4a2b"]
_STYLE = {
    "text.parse_math": False,
    "text.hinting": "none",  # so that the layout allows for the widths that vector text has
    "figure.constrained_layout.w_pad": 0.06,
    "figure.constrained_layout.hspace": 0.07,
    "font.size": 7.5,
    "axes.titlesize": 8,
    "axes.titley": 1.0,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "legend.fontsize": 7,
    "axes.prop_cycle": cycler(color=_PALETTE),
    "svg.fonttype": "none",  # the viewer draws the text, in whatever script a class is named
    "svg.hashsalt": "qlassify",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}
_UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@contextlib.contextmanager
def own_style() -> Iterator[None]:
    """Of the user's Matplotlib settings only the typeface holds, so none can break a plot."""
    fonts = {key: mpl.rcParams[key] for key in ("font.family", "font.serif", "font.sans-serif")}
    with mpl.style.context(["default", fonts, _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


styled = own_style()


@styled
def vector_files(figure: Figure) -> dict[str, bytes]:
    """The figure as SVG and as PDF. This fixes its layout, which costs more than both do."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    files = {}
    for kind, metadata in _UNDATED.items():
        figure.savefig(stream := io.BytesIO(), format=kind, dpi=300, metadata=metadata)
        files[kind] = stream.getvalue()
    return files


def nth_colour(number: int) -> str:
    """Unlike "C0", this keeps its meaning when the figure is saved outside the style."""
    return _PALETTE[number % len(_PALETTE)]


def panels(count: int, height: float, across: int = 3) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes, each `height` inches high, of which `across` fill a page."""
    columns, rows = min(max(count, 1), across), max(math.ceil(count / across), 1)
    figure = Figure((PAGE / across * columns, height * rows), layout="constrained")
    all_axes = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    for axes in all_axes if across > 2 else ():
        axes.locator_params(nbins=3)  # ticks are most of the cost of drawing
    return figure, all_axes


def chosen(result: Comparison, labels: Sequence[str] | None, needs: str) -> dict[str, Record]:
    """Those of the models that have the field `needs`. By default, all but the points of a sweep."""
    labels = labels or [label for label, model in result.models.items() if not model["point"]]
    return {label: result.models[label] for label in labels if result.models[label].get(needs)}


def short(name: object, most: int = 20) -> str:
    """A user's text on one line, with its middle left out if it is long."""
    text = "".join(letter if letter.isprintable() else "?" for letter in str(name))
    tail = most // 4
    return text if len(text) <= most else f"{text[: most - tail - 1]}…{text[-tail:]}"


def name_ticks(axis: Any, names: Sequence[str], **style: Any) -> None:
    """Put the names at 0, 1, 2 and so on, unless there are too many to read."""
    if len(names) <= MOST_TICKS:
        axis.set_ticks(range(len(names)), [short(name) for name in names], **style)
