"""Each fact about an op, each pass, and all use of TensorFlow's private API have one place."""

import pathlib
import re

import pytest

from tensorspool import _core

ROOT = pathlib.Path(__file__).parents[2]
TABLE = (ROOT / "lib/Dialect/TF/Ops.def").read_text()
ROWS = {"_" * (kind == "OWN") + name for kind, name in re.findall(r"^(OP|OWN|VERSION)\((\w+),", TABLE, re.M)}

#: The importer, and the files whose job is to define ops one by one.
MAY_NAME_OPS = re.compile(
    r"lib/(Import/|Model/|Proto/|Native/Emit/Forms/|Xla/Rules/|Xla/Amend|Analysis/\w+Rules)"
)


def comparisons(source):
    """The strings with an op's name, or a part of it, that the source compares something with."""
    source = re.sub(r"//.*", "", source)
    whole = re.findall(r'[=!]=\s*"(?:tf\.)?(\w+)"|"(?:tf\.)?(\w+)"\s*[=!]=|\.Cases?\(\{?\s*"(\w+)"', source)
    lists = re.findall(r"is_contained\(\s*\{([^}]*)\}", source)
    lists += [words for words in re.findall(r'"(\w+(?: \w+)+) ?"', source) if set(words.split()) <= ROWS]
    parts = re.findall(
        r'(?:starts_with|ends_with|contains|consume_front|consume_back)\("([A-Z]\w\w+)"', source
    )
    names = {"".join(match) for match in whole} | set(re.findall(r"\w+", " ".join(lists)))
    return sorted(names & ROWS) + [part for part in parts if any(part in name for name in ROWS)]


@pytest.mark.parametrize(
    "source",
    [
        'tfName(op) == "Sum"',
        'name != "_AddZeros"',
        'llvm::is_contained({"Less",\n "Greater"}, name)',
        'isAnyOf(op, "Mul Square")',
        'name.starts_with("TensorList")',
    ],
)
def test_a_comparison_with_a_name_is_noticed(source):
    assert comparisons(source)


def test_no_pass_compares_the_name_of_an_op():
    paths = [
        path
        for folder in ("lib", "include")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".cpp", ".h")
    ]
    found = {
        name: names
        for path in paths
        if not MAY_NAME_OPS.match(name := path.relative_to(ROOT).as_posix())
        and (names := comparisons(path.read_text()))
    }
    assert len(paths) > 100
    assert not found, "ask for a trait, or for an Op: see Traits.h"


def test_every_kernel_has_a_row():
    public = {name for family in _core.supported_ops().values() for name in family}
    sources = "".join(path.read_text() for path in (ROOT / "runtime/kernels").rglob("*.cpp"))
    # These are ops of ControlOps.td and CudaOps.td, which passes know by their classes.
    by_class = {"_Cast", "_Truth", "_Branch", "_Launch", "_FellShort", "_FirstRows", "_ToDevice", "_ToHost"}
    private = set(re.findall(r'\{"(_[A-Z]\w+)",', sources)) - by_class
    assert private
    assert not (public | private) - ROWS, "add a row to lib/Dialect/TF/Ops.def"


def test_every_op_of_our_own_is_defined():
    definitions = "".join(
        path.read_text() for path in (ROOT / "include/tensorspool/Dialect/Spool").glob("*.td")
    )
    assert set(re.findall(r'Spool_(?:Kernel|Verified)Op<"([\w.]+)"', definitions)) == set(
        re.findall(r'"spool\.([\w.]+)"', TABLE)
    )
    assert all(".definition" in row for row in re.findall(r"^OWN\([^)]*", TABLE, re.M))


@pytest.mark.parametrize(
    "folder, tests, others", [("Transforms", "passes", ["lift", "checkpointLoops"]), ("Xla", "bufferize", [])]
)
def test_a_pass_has_one_name_for_its_flag_its_file_and_its_test(folder, tests, others):
    listed = re.findall(
        r"^PASS\((\w+),", (ROOT / f"include/tensorspool/{folder}/Passes.def").read_text(), re.M
    )
    assert listed
    for name in [*listed, *others]:
        flag = re.sub("[A-Z]", lambda letter: "-" + letter[0].lower(), name)
        (source,) = (ROOT / "lib" / folder).rglob(f"{name[0].upper()}{name[1:]}.cpp")
        assert f" {name}(" in source.read_text()
        assert f" -spool-{flag} " in (ROOT / f"test/lit/{tests}/{flag}.mlir").read_text()


def test_one_subpackage_imports_the_private_modules_of_tensorflow():
    package = ROOT / "python/tensorspool"
    private = re.compile(r"^\s*(from|import) tensorflow\.|\btf\.__internal__", re.M)
    folders = {path.parent for path in package.rglob("*.py") if private.search(path.read_text())}
    assert folders == {package / "_tensorflow"}
