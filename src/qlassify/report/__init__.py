"""The HTML report, and its plots as functions that return Matplotlib figures."""

from qlassify.report import plots

__all__ = ["plots"]
