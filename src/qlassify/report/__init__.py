"""The HTML report, and its plots as functions that return Matplotlib figures."""
