"""Runs every Python block of the README and the manual. The blocks of one page share their names.

An excerpt of IR must be found, line by line, in the page's `stages`.
"""

import pathlib
import re
import runpy

import pytest

import tensorspool

ROOT = pathlib.Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
EXCERPT = re.compile(r"^```(?:mlir|llvm)\n(?://|;) (\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text())
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    request.addfinalizer(tensorspool.disable)
    monkeypatch.chdir(tmp_path)
    script = tmp_path / f"{page.stem}_examples.py"  # AutoGraph reads source files.
    script.write_text("\n".join(BLOCK.findall(page.read_text())))
    names = runpy.run_path(str(script))
    for stage, excerpt in EXCERPT.findall(page.read_text()):
        lines = iter(names["stages"][stage].splitlines())
        for shown in excerpt.splitlines():
            pattern = re.compile(".*".join(map(re.escape, shown.strip().split("..."))))
            assert any(pattern.fullmatch(line.strip()) for line in lines), f"{stage} has no line {shown}"
