"""The `tensorspool` command."""

import argparse
import pathlib
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence

import numpy as np

from . import _core, _script
from ._errors import UnsupportedError
from ._model import Model, translated_errors, unsupported_ops
from ._shared_library import format_type, identifier, write_library


def _open(args: argparse.Namespace) -> _core.SavedGraph:
    return _core.SavedGraph(args.model, args.tags.split(","))


def _load(args: argparse.Namespace, saved: _core.SavedGraph) -> _core.Model:
    inputs, outputs, targets = saved.choose(args.signature or "serving_default", args.feed, args.fetch)
    for name, sizes in args.shape:
        named = [item for item in inputs if name in (item.key, item.tensor, item.tensor.removesuffix(":0"))]
        if not named:
            raise ValueError(f"There is no input {name!r}. The model's inputs are {[i.key for i in inputs]}")
        named[0].narrow(sizes)
    return _core.Model(saved, inputs, outputs, targets)


def _print_section(title: str, lines: Sequence[str]) -> None:
    print(f"  {title}:{'' if lines else ' none'}")
    for line in lines:
        print("    " + "".join(c if c.isprintable() else repr(c)[1:-1] for c in line))


def _print_interface(inputs: list[_core.Endpoint], outputs: list[_core.Endpoint]) -> None:
    def describe(item: _core.Endpoint) -> str:
        kind = "" if item.dtype == "invalid" else f"  {format_type(item.dtype, item.shape)}"
        return item.key + kind + ("" if item.key == item.tensor else f"  ({item.tensor})")

    _print_section("inputs", [describe(item) for item in inputs])
    _print_section("outputs", [describe(item) for item in outputs])


def _inspect_one(args: argparse.Namespace, saved: _core.SavedGraph) -> bool:
    try:
        model = _load(args, saved)
        arrays = model.arrays()
    except _core.UnsupportedOps as error:
        _print_interface(*saved.choose(args.signature or "serving_default", args.feed, args.fetch)[:2])
        _print_section("unsupported ops", unsupported_ops(error))
        return False
    _print_interface(*model.interface())
    _print_section(
        "loops", [node + (f" in {function}" if function else "") for node, function in model.loops()]
    )
    _print_section(
        "arrays",
        [f"{node}  {format_type(dtype, shape)}, storage {kind}" for node, dtype, shape, kind in arrays],
    )
    _print_section("unsupported ops", [])
    return True


def _inspect(args: argparse.Namespace) -> int:
    saved = _open(args)
    is_chosen = args.signature or args.feed or args.fetch
    supported = []
    for signature in (not is_chosen and saved.signature_names()) or [args.signature]:
        args.signature = signature
        print(f"signature {signature!r}" if signature else "graph")
        supported.append(_inspect_one(args, saved))
    return 0 if all(supported) else 1


def _read_arrays(argument: str, model: Model) -> Iterator[tuple[str, np.ndarray]]:
    name, _, file = ("", "", argument) if pathlib.Path(argument).exists() else argument.partition("=")
    try:
        content = np.load(file or argument, allow_pickle=False)
        if not isinstance(content, np.ndarray):
            with content:
                yield from content.items()
            return
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"'{file}' is not a whole .npy or .npz file: {error}") from None
    if not name and len(model.inputs) != 1:
        raise ValueError(f"Say which input '{file}' is, as NAME={file}. The inputs are {list(model.inputs)}")
    yield name or next(iter(model.inputs)), content


def _write_arrays(path: pathlib.Path, arrays: dict[str, np.ndarray]) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        whole = pathlib.Path(folder, "outputs.npz")
        with zipfile.ZipFile(whole, "w") as archive:
            for key, array in arrays.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                    np.lib.format.write_array(file, array.astype(bytes) if array.dtype.hasobject else array)
        whole.replace(path)


def _run(args: argparse.Namespace) -> int:
    if not args.output.parent.is_dir():
        raise FileNotFoundError(f"There is no folder '{args.output.parent}' to write to")
    model = Model(_load(args, _open(args)))
    feeds = [pair for argument in args.arrays for pair in _read_arrays(argument, model)]
    if len(dict(feeds)) < len(feeds):
        raise ValueError(f"An input is given twice among {[name for name, _ in feeds]}")
    results = model(dict(feeds))
    _write_arrays(args.output, results)
    for key, array in results.items():
        print(f"{key}  {format_type(str(array.dtype), list(array.shape))}")
    return 0


def _default_name(model: pathlib.Path) -> str:
    path = model.resolve()
    while path.stem == "saved_model":
        path = path.parent
    name = identifier(path.stem).lower()
    return name if name[:1].isalpha() and name != "tensorspool" else "model"


def _compile(args: argparse.Namespace) -> int:
    model = _load(args, _open(args))
    for file in write_library(model, args.output, args.name or _default_name(args.model), args.cpu):
        print(file)
    return 0


def _named_shape(text: str) -> tuple[str, list[int]]:
    name, _, rest = text.rpartition("=")
    sizes = rest.split(",") if rest else []
    if not name or not all(size == "?" or (size.isdecimal() and len(size) < 19) for size in sizes):
        raise argparse.ArgumentTypeError(f"expected a name and sizes, such as x=1,?,13, not {text!r}")
    return name, [-1 if size == "?" else int(size) for size in sizes]


def _make_parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("model", type=pathlib.Path, help="a SavedModel, or a GraphDef file")
    common.add_argument("--signature", help="default: serving_default")
    common.add_argument("--tags", default="serve", help="comma-separated; default: serve")
    common.add_argument(
        "--feed", action="append", metavar="TENSOR", help="an input, in place of the signature's"
    )
    common.add_argument(
        "--fetch", action="append", metavar="TENSOR", help="an output, in place of the signature's"
    )
    common.add_argument(
        "--shape",
        action="append",
        default=[],
        type=_named_shape,
        metavar="INPUT=1,?,13",
        help="narrows an input's shape",
    )

    parser = argparse.ArgumentParser(
        prog="tensorspool", description="Runs and ships models without TensorFlow."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    inspect = commands.add_parser(
        "inspect", parents=[common], help="show inputs, outputs, loops, arrays and unsupported ops"
    )
    inspect.set_defaults(command=_inspect)

    run = commands.add_parser("run", parents=[common], help="run on .npy or .npz files")
    run.add_argument(
        "arrays", nargs="*", metavar="[INPUT=]FILE", help="a .npy file, or a .npz file of inputs by name"
    )
    run.add_argument("-o", "--output", type=pathlib.Path, required=True, help="the .npz file to write")
    run.set_defaults(command=_run)

    build = commands.add_parser("compile", parents=[common], help="write a shared library and a C header")
    build.add_argument("-o", "--output", type=pathlib.Path, required=True, help="the folder to write to")
    build.add_argument("--name", help="of the files and the C functions; default: the model's")
    build.add_argument("--cpu", default="", help="an LLVM name, such as x86-64-v3; default: this machine's")
    build.set_defaults(command=_compile)
    _script.add_command(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _make_parser()
    args, rest = parser.parse_known_args(arguments)
    # argparse takes no more positional arguments once it has met an option.
    if rest and (args.command is not _run or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if args.command is _script.run:  # Its errors are the script's own.
        return _script.run(args)
    args.arrays = getattr(args, "arrays", []) + rest
    try:
        with translated_errors():
            return args.command(args)
    except (OSError, ValueError, RuntimeError, MemoryError, UnsupportedError) as error:
        print(f"tensorspool: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
