"""The code in the docs runs, their links lead somewhere, and the examples work."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import samples
from PIL import Image

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    links = re.findall(r"\]\((?!https?:)([\w./-]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_api_page_is_current():
    render = runpy.run_path(str(ROOT / "docs/make_api.py"))["render"]
    assert (ROOT / "docs/api.md").read_text(encoding="utf-8") == render()


@pytest.mark.parametrize("name", ["iris", "mnist", "plankton", "polymers"])
def test_an_example_runs(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    x, y = samples.stripes(30, 28)
    for part in "quest_train", "quest_val":
        np.savez(part, x=x, y=y)
    for i, (image, label) in enumerate(zip(x, y, strict=True)):
        Path(f"cells/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"cells/{label}/{i}.png")
    samples.oligomers()[::3].rename(columns={"gap": "gap_extrapolated"}).to_csv(
        "opv.csv", index=False
    )
    monkeypatch.setattr(
        sys, "argv", ["", {"plankton": "cells", "polymers": "opv.csv"}.get(name, ".")]
    )
    runpy.run_path(str(ROOT / f"examples/{name}.py"), run_name="__main__")
    assert re.search(r"accuracy.*(0\.[6-9]|1\.0)", capsys.readouterr().out)
