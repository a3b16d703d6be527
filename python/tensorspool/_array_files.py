"""The files that `tensorspool run` reads and writes."""

import io
import os
import pathlib
import shutil
import tempfile
import zipfile
from typing import IO

import numpy as np

from ._serving import Request, format_response, parse_request


def _describe_other(file: pathlib.Path, start: bytes) -> str:
    accepted = "Inputs are .npy, .npz or .json files"
    if file.suffix.lower() in (".csv", ".tsv") or start.isascii() and b"," in start.partition(b"\n")[0]:
        convert = 'numpy.save("x.npy", numpy.loadtxt(path, delimiter=","))'
        return f"'{file}' is CSV, which gives no shape or dtype. {accepted}, such as {convert} writes"
    if start.startswith(b"version https://git-lfs"):
        return f"'{file}' is only a Git LFS pointer. Fetch it with `git lfs pull`"
    return f"'{file}' is {'in an unknown format' if start else 'empty'}. {accepted}"


def read_inputs(file: pathlib.Path) -> Request:
    content = file.read_bytes()  # It may be a pipe.
    if content.startswith((np.lib.format.MAGIC_PREFIX, b"PK")):
        try:
            loaded = np.load(io.BytesIO(content), allow_pickle=False)
            return Request(loaded if isinstance(loaded, np.ndarray) else dict(loaded))
        except Exception as error:  # NumPy passes on whatever its header's parser or `zipfile` raises.
            raise ValueError(
                f"'{file}' is not a whole .npy or .npz file of numbers or strings: {error}"
            ) from None
    try:
        return parse_request(content)
    except (ValueError, RecursionError) as error:
        if file.suffix.lower() == ".json" or content.lstrip().startswith((b"{", b"[")):
            raise ValueError(f"'{file}' is not a request in JSON: {error}") from None
        raise ValueError(_describe_other(file, content[:4096])) from None


def check_output(path: pathlib.Path, keys: list[str]) -> None:
    """Refuses before the model runs what could not be written afterwards."""
    if path.is_dir():
        raise ValueError(f"'{path}' is a folder. Name the file to write")
    if not path.exists() and not (folder := pathlib.Path(os.path.realpath(path)).parent).is_dir():
        raise FileNotFoundError(f"There is no folder '{folder}' to write to")
    if path.suffix.lower() == ".npy" and len(keys) != 1:
        raise ValueError(
            f"A .npy file holds one array, but the outputs are {keys}. Write a .npz file, or --fetch one"
        )


def _write_array(file: IO[bytes], key: str, array: np.ndarray) -> None:
    if array.dtype.hasobject:
        if any(item.endswith(b"\0") for item in array.flat):
            raise ValueError(
                f"A string of the output '{key}' ends in a zero byte, which NumPy's files drop. "
                "Write a .json file"
            )
        array = array.astype(bytes)
    np.lib.format.write_array(file, array)


def _write(file: IO[bytes], suffix: str, outputs: dict[str, np.ndarray], in_rows: bool) -> None:
    if suffix == ".json":
        file.write(format_response(outputs, in_rows))
    elif suffix == ".npy":
        _write_array(file, *next(iter(outputs.items())))
    else:
        with zipfile.ZipFile(file, "w") as archive:
            for key, array in outputs.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    _write_array(member, key, array)


def write_outputs(path: pathlib.Path, outputs: dict[str, np.ndarray], in_rows: bool) -> None:
    """A file is replaced whole, or not at all. A link or a pipe stays what it is."""
    if path.exists() and not path.is_file():
        _write(content := io.BytesIO(), path.suffix.lower(), outputs, in_rows)
        path.write_bytes(content.getbuffer())
        return
    target = pathlib.Path(os.path.realpath(path))
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        whole = pathlib.Path(folder, "outputs")
        with whole.open("wb") as file:
            _write(file, path.suffix.lower(), outputs, in_rows)
        if target.exists():
            shutil.copymode(target, whole)
        whole.replace(target)
