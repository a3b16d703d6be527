"""The examples and the benchmark, run as a user runs them."""

import re
import runpy
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(monkeypatch, capsys):
    def run_script(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(ROOT / script), run_name="__main__")
        return capsys.readouterr().out

    return run_script


def test_the_orbit_closes_and_is_plotted(run, tmp_path):
    output = run("examples/adaptive_ode.py", "--plot", tmp_path / "orbit.svg")
    steps, x, y = re.search(r"^tensorspool +(\d+) +(\S+) +(\S+) +\S+ ms$", output, re.MULTILINE).groups()
    assert (float(x), float(y)) == pytest.approx((0.994, 0), abs=1e-4)
    assert len(ElementTree.parse(tmp_path / "orbit.svg").find("{*}polyline").get("points").split()) == int(
        steps
    )


def test_beam_search_restores_the_letters(run):
    output = run("examples/beam_search.py")
    assert "the miller stand on the bridge" in output
    assert "the boats come down the river in the evening" in output


def test_the_long_simulations_gradient_matches_a_finite_difference(run):
    output = run("examples/long_simulation.py", "--gigabytes", 0.1, "--mebibytes", 4)
    gradient, difference = map(float, re.findall(r"(?:direction|difference): (\S+)", output))
    assert gradient == pytest.approx(difference, rel=1e-5)


def test_the_custom_cell_learns(run):
    before, after = map(float, re.findall(r"training: (\S+)", run("examples/custom_cell.py")))
    assert after < before / 5


def test_the_benchmark_rewrites_only_its_own_section(tmp_path):
    (tmp_path / "docs").mkdir()
    before = {page: (ROOT / page).read_text() for page in ("README.md", "docs/performance.md")}
    for page, text in before.items():
        (tmp_path / page).write_text(text)
    options = ["loops", "-k", "edit,spike", "--scale", "0.1", "--seconds", "0"]
    subprocess.run([sys.executable, ROOT / "benchmarks/publish.py", "--root", tmp_path, *options], check=True)
    for page, text in before.items():
        head, section, tail = re.split("<!-- (?:end of )?loops -->", (tmp_path / page).read_text())
        assert text.startswith(head) and text.endswith(tail)
        assert "2 loops run" in section and f"`./dev bench {' '.join(options)}` on " in section
    assert re.search(r"^\| `edit_distance`( \| [\d.]+){6} \|$", section, re.MULTILINE)
    chart = ElementTree.parse(tmp_path / "docs/performance.svg")
    assert "spike_times" in [text.text for text in chart.findall("{*}text")]
