"""Runs the examples of the README and the manual, page by page.

- The `python` blocks of a page run as one script.
- A block that starts with a file's name in a comment is saved under that name instead.
- The `bash` blocks run next, and `sh` blocks never do.
- Each line of an `output` block must have been printed, in that order. "..." stands for any text.
- An excerpt of IR must be found in the same way in the page's `stages`.
"""

import os
import pathlib
import re
import runpy
import socket
import subprocess
import sys

import pytest
from on_gpu import HAS_GPU

import tensorspool

ROOT = pathlib.Path(__file__).parents[2]
BLOCK = re.compile(r"^```(\w+)\n(?:(?:#|//|;) ([\w.]+)\n)?(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text()
]


def assert_shows(excerpt, text):
    lines = iter(text.splitlines())
    for shown in filter(None, map(str.strip, excerpt.splitlines())):
        pattern = re.compile(".*".join(map(re.escape, shown.split("..."))))
        assert shown == "..." or any(pattern.fullmatch(line.strip()) for line in lines), (
            f"No {shown} in\n{text}"
        )


def free_address(_):
    with socket.create_server(("localhost", 0)) as server:
        return f"localhost:{server.getsockname()[1]}"


def run_commands(commands):
    path = os.pathsep.join([str(pathlib.Path(sys.executable).parent), os.environ["PATH"]])
    script = ["bash", "-ec", re.sub(r"localhost:\d+", free_address, commands)]
    return subprocess.check_output(script, env=os.environ | {"PATH": path}, text=True, timeout=600)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request, capsys):
    if page.name == "gpu.md" and not HAS_GPU:
        pytest.skip("needs NVIDIA's driver, or a simulator of it")
    request.addfinalizer(tensorspool.disable)
    monkeypatch.chdir(tmp_path)
    blocks = BLOCK.findall(page.read_text())

    def joined(kind):
        return "\n".join(text for language, name, text in blocks if language == kind and not name)

    for _, name, text in blocks:
        if "." in name:
            (tmp_path / name).write_text(text)
    script = tmp_path / f"{page.stem}_examples.py"  # AutoGraph reads source files.
    script.write_text(joined("python"))
    names = runpy.run_path(str(script))
    assert_shows(joined("output"), capsys.readouterr().out + run_commands(joined("bash")))
    for language, stage, excerpt in blocks:
        if language in ("mlir", "llvm") and stage:
            assert_shows(excerpt, names["stages"][stage])


def test_every_environment_variable_is_listed():
    reads = re.compile(r"""(?:getenv|GetEnv|environ\.get|environ\[)\(?"(TENSORSPOOL_\w+)""")
    sources = (file for folder in ("lib", "runtime", "python") for file in (ROOT / folder).rglob("*"))
    read = {
        name
        for file in sources
        if file.suffix in (".cpp", ".h", ".py")
        for name in reads.findall(file.read_text())
    }
    assert "TENSORSPOOL_DISABLE" in read
    assert read <= set(re.findall(r"`(\w+)`", (ROOT / "docs/environment.md").read_text()))
