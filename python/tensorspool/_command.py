"""The `tensorspool` command."""

import argparse
import contextlib
import os
import pathlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from . import __version__, _core, _script
from ._array_files import check_output, read_inputs, write_outputs
from ._errors import UnsupportedError
from ._model import Model, open_saved, translated_errors, unsupported_ops
from ._settings import checked_device
from ._shared_library import TARGETS, format_type, identifier, write_library
from ._threads import set_thread_count


def _storage(kind: str) -> str:
    return "needs no storage of its own" if kind == "none" else f"storage {kind}"


def _open(args: argparse.Namespace) -> contextlib.AbstractContextManager[_core.SavedGraph]:
    return open_saved(args.model, args.tags.split(","))


def _load(args: argparse.Namespace, saved: _core.SavedGraph) -> _core.Model:
    inputs, outputs, targets = saved.choose(args.signature or "serving_default", args.feed, args.fetch)
    for name, sizes in args.shape:
        named = [item for item in inputs if name in (item.key, item.tensor, item.tensor.removesuffix(":0"))]
        if not named:
            raise ValueError(f"There is no input {name!r}. The model's inputs are {[i.key for i in inputs]}")
        named[0].narrow(sizes)
    return _core.Model(saved, inputs, outputs, targets, checked_device(getattr(args, "device", "cpu")))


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
        [f"{node}  {format_type(dtype, shape)}, {_storage(kind)}" for node, dtype, shape, kind in arrays],
    )
    _print_section("unsupported ops", [])
    return True


def _inspect(args: argparse.Namespace) -> int:
    is_chosen = args.signature or args.feed or args.fetch
    supported = []
    with _open(args) as saved:
        for signature in (not is_chosen and saved.signature_names()) or [args.signature]:
            args.signature = signature
            print(f"signature {signature!r}" if signature else "graph")
            supported.append(_inspect_one(args, saved))
    return 0 if all(supported) else 1


def _name_and_file(argument: str) -> tuple[str, pathlib.Path]:
    name, _, file = ("", "", argument) if os.path.exists(argument) else argument.partition("=")
    return (name, pathlib.Path(file)) if file else ("", pathlib.Path(argument))


def _feeds(name: str, file: pathlib.Path, values: Any, model: Model) -> Iterator[tuple[str, Any]]:
    expected = f"The inputs are {list(model.inputs)}"
    if name and not model.has_input(name):
        raise ValueError(f"There is no input {name!r}. {expected}")
    if isinstance(values, dict) and (not name or name in values):
        yield from values.items()
    elif isinstance(values, dict):
        if len(values) != 1:
            raise ValueError(f"'{file}' holds {list(values)}, so {name}= does not say which is meant")
        yield name, next(iter(values.values()))
    elif name or len(model.inputs) == 1:
        yield name or next(iter(model.inputs)), values
    else:
        raise ValueError(f"Say which input '{file}' is, as NAME={file}. {expected}")


def _is_standard_output(path: pathlib.Path) -> bool:
    return path.exists() and os.path.samestat(path.stat(), os.fstat(1))


def _run(args: argparse.Namespace) -> int:
    if args.threads is not None:
        set_thread_count(args.threads)
    requests = [(name, file, read_inputs(file)) for name, file in map(_name_and_file, args.arrays)]
    for _, file, request in requests:
        args.signature = args.signature or request.signature
        if request.signature not in (None, args.signature):
            raise ValueError(f"'{file}' is for the signature {request.signature!r}, not {args.signature!r}")
    with _open(args) as saved:
        model = Model(_load(args, saved))
    check_output(args.output, list(model.outputs))
    requests = [(name, file, request.for_model(model.has_input)) for name, file, request in requests]
    feeds = [pair for name, file, request in requests for pair in _feeds(name, file, request.values, model)]
    if len(dict(feeds)) < len(feeds):
        raise ValueError(f"An input is given twice among {[name for name, _ in feeds]}")
    results = model(dict(feeds))
    summary = sys.stderr if _is_standard_output(args.output) else sys.stdout
    write_outputs(args.output, results, any(request.in_rows for _, _, request in requests))
    for key, array in results.items():
        dtype = "string" if array.dtype.hasobject else str(array.dtype)
        print(f"{key}  {format_type(dtype, list(array.shape))}", file=summary)
    return 0


def _default_name(model: pathlib.Path) -> str:
    path = model.resolve()
    while path.stem == "saved_model":
        path = path.parent
    name = identifier(path.stem.removesuffix(".tar")).lower()
    return name if name[:1].isalpha() and name != "tensorspool" else "model"


def _compile(args: argparse.Namespace) -> int:
    with _open(args) as saved:
        model = _load(args, saved)
    name = args.name or _default_name(args.model)
    for file in write_library(model, args.output, name, args.cpu, args.target or ""):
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
    common.add_argument(
        "model", type=pathlib.Path, help="a SavedModel, a .meta or GraphDef file, or an archive of one"
    )
    common.add_argument("--signature", help="the signature to use; default: serving_default")
    common.add_argument(
        "--tags", default="serve", help="the tags of the graph, comma-separated; default: serve"
    )
    common.add_argument(
        "--feed",
        action="append",
        metavar="TENSOR",
        help="a tensor to use as an input, in place of the signature's; may be repeated",
    )
    common.add_argument(
        "--fetch",
        action="append",
        metavar="TENSOR",
        help="a tensor to use as an output, in place of the signature's; may be repeated",
    )
    common.add_argument(
        "--shape",
        action="append",
        default=[],
        type=_named_shape,
        metavar="INPUT=1,?,13",
        help="fixes the sizes of an input, where ? leaves one open; may be repeated",
    )

    parser = argparse.ArgumentParser(
        prog="tensorspool",
        description="Runs saved models without TensorFlow, and speeds up scripts that use it.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    inspect = commands.add_parser(
        "inspect", parents=[common], help="show inputs, outputs, loops, arrays and unsupported ops"
    )
    inspect.set_defaults(command=_inspect)

    run = commands.add_parser("run", parents=[common], help="run on .npy, .npz or JSON files")
    run.add_argument(
        "arrays",
        nargs="*",
        metavar="[INPUT=]FILE",
        help="a .npy file, a .npz file of inputs by name, or a request to TensorFlow Serving in JSON",
    )
    run.add_argument(
        "-o", "--output", type=pathlib.Path, required=True, help="the .npz, .npy or .json file to write"
    )
    run.add_argument("--threads", type=int, help="how many threads to use; default: one for each core")
    run.add_argument(
        "--device", default="cpu", help="cuda or cuda:N runs loops on an NVIDIA GPU; default: cpu"
    )
    run.set_defaults(command=_run)

    build = commands.add_parser("compile", parents=[common], help="write a shared library and a C header")
    build.add_argument("-o", "--output", type=pathlib.Path, required=True, help="the folder to write to")
    build.add_argument(
        "--name", help="the prefix of the files and the C functions; default: the model's name"
    )
    build.add_argument(
        "--cpu", default="", help="the CPU, by its name in LLVM, such as x86-64-v3; default: this machine's"
    )
    build.add_argument(
        "--target",
        choices=TARGETS,
        help="the architecture; the library runs on any of its CPUs, unless --cpu names one",
    )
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
