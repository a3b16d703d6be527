"""Unpacks a model that comes as a .zip or .tar file, or is compressed."""

import contextlib
import errno
import importlib
import io
import os
import pathlib
import shutil
import stat
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from typing import IO

from . import _core

MOST_MEMBERS, MOST_DEPTH = 10_000, 64
#: An archive may unpack to this many times its size, within these bounds. Weights hardly compress.
MOST_GROWTH, LEAST_LIMIT, GREATEST_LIMIT = 100, 2**28, 2**36

_GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
#: The module that reads a compressed file, by its first bytes. A Python may be built without the last two.
_CODECS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma"}
#: Errors of the system that a member's name or offset causes. None is that of a library.
_ARCHIVE_FAULTS = None, errno.EEXIST, errno.EINVAL, errno.EISDIR, errno.ENAMETOOLONG, errno.ENOTDIR


class _Refusal(ValueError):
    """Of an archive that may be whole."""


def _name_of(member: zipfile.ZipInfo) -> str:
    """The `zip` command stores a name's own bytes, without the flag that says that they are UTF-8."""
    if not member.flag_bits & 0x800:
        with contextlib.suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename


class _Unpacker:
    def __init__(self, archive: pathlib.Path, folder: pathlib.Path) -> None:
        self.archive, self.folder = archive, folder
        self.limit = min(max(MOST_GROWTH * archive.stat().st_size, LEAST_LIMIT), GREATEST_LIMIT)
        self.members = self.size = 0

    def check_size(self, size: int) -> None:
        if size > self.limit or self.members > MOST_MEMBERS:
            raise _Refusal(
                f"'{self.archive}' unpacks to more than {self.limit >> 20} MiB or {MOST_MEMBERS} files. "
                "If you trust it, unpack it and load the folder"
            )

    def admit(self, name: str, size: int, is_link: bool) -> pathlib.Path:
        """Where a member goes. No link is ever made, so a name that stays inside leads inside."""
        self.members += 1
        self.size += size
        self.check_size(self.size)
        path = pathlib.PurePosixPath(name.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise _Refusal(f"'{self.archive}' holds {name!r}, which lies outside the model")
        if size < 0 or len(path.parts) > MOST_DEPTH:
            raise ValueError(f"{name!r} has a negative size, or lies more than {MOST_DEPTH} folders deep")
        if is_link:
            raise _Refusal(
                f"'{self.archive}' holds {name!r}, which is a link or a device. Pack the file itself"
            )
        return self.folder / path

    def write(self, target: pathlib.Path, content: IO[bytes] | None) -> None:
        if content:
            target.parent.mkdir(parents=True, exist_ok=True)
            with content, target.open("wb") as file:
                shutil.copyfileobj(content, file)

    def unpack_zip(self) -> None:
        with zipfile.ZipFile(self.archive) as archive:
            members = [each for each in archive.infolist() if not each.filename.endswith(("/", "\\"))]
            targets = [
                self.admit(_name_of(each), each.file_size, stat.S_ISLNK(each.external_attr >> 16))
                for each in members
            ]
            for member, target in zip(members, targets, strict=True):
                # Other methods expand without bound before the declared size is looked at.
                if member.flag_bits & 1 or member.compress_type not in (
                    zipfile.ZIP_STORED,
                    zipfile.ZIP_DEFLATED,
                ):
                    raise _Refusal(
                        f"'{self.archive}' is encrypted, or not deflated. Unpack it and load the folder"
                    )
                self.write(target, archive.open(member))

    def unpack_graph(self, stream: io.BufferedIOBase) -> None:
        with (self.folder / self.archive.stem).open("wb") as file:
            shutil.copyfileobj(_Counted(stream, self), file)

    def unpack_tar(self, stream: io.BufferedIOBase) -> None:
        counted = _Counted(stream, self)
        with tarfile.open(fileobj=counted, mode="r|", bufsize=2**20) as archive:
            for member in archive:
                target = self.admit(member.name, member.size, not (member.isfile() or member.isdir()))
                self.write(target, archive.extractfile(member))
        while counted.read(2**20):  # The checksum comes last.
            pass
        if stream.tell() % tarfile.BLOCKSIZE:
            raise EOFError("it ends in the middle of a block")


class _Counted(io.RawIOBase):
    """A tar file's headers can be as large as its members."""

    def __init__(self, stream: io.BufferedIOBase, unpacker: _Unpacker) -> None:
        self._stream, self._unpacker = stream, unpacker

    def read(self, size: int = -1) -> bytes:
        self._unpacker.check_size(self._stream.tell())
        return self._stream.read(size)


def _model_in(folder: pathlib.Path, archive: pathlib.Path) -> pathlib.Path:
    # macOS adds a hidden file beside each one.
    files = [path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("._")]
    found = {path.parent for path in files if path.name in (*_GRAPH_FILES, "model.weights.h5")}
    if found and all(path.name.isdecimal() for path in found):
        found = {path.parent for path in found}
    # A graph that is written beside a checkpoint has this name, and no weights.
    found = found or {path for path in files if path.suffix == ".pb" and path.name != "graph.pb"}
    found = found or {path.parent for path in files if path.suffix == ".meta"}
    for suffixes in (".pb",), (".pbtxt",), (".tflite", ".onnx", ".keras", ".h5"):
        found = found or {path for path in files if path.suffix in suffixes}
    if len(found) == 1:
        return found.pop()
    names = sorted(str(path.relative_to(folder)) for path in found)
    raise ValueError(
        f"'{archive}' holds several models, {names}. Unpack it and load one"
        if found
        else f"'{archive}' holds no SavedModel, GraphDef or .meta file"
    )


@contextlib.contextmanager
def unpacked(path: str | os.PathLike[str]) -> Iterator[pathlib.Path]:
    """The path itself, or the model in a temporary copy of the archive that it names."""
    archive, start = pathlib.Path(path), b""
    if archive.is_file():
        with archive.open("rb") as file:
            start = file.read(tarfile.BLOCKSIZE)
    is_zip = start.startswith(b"PK\3\4")
    codec = next((name for magic, name in _CODECS.items() if start.startswith(magic)), None)
    if not (is_zip or codec or start[257:263] in (b"ustar\0", b"ustar ")) or archive.suffix == ".keras":
        yield archive
        return
    with tempfile.TemporaryDirectory(prefix="tensorspool-") as temporary:
        unpacker = _Unpacker(archive, pathlib.Path(temporary).resolve())
        try:
            if is_zip:
                unpacker.unpack_zip()
            else:
                is_graph = codec and archive.stem.endswith((".pb", ".pbtxt"))
                with importlib.import_module(codec or "io").open(archive, "rb") as stream:
                    (unpacker.unpack_graph if is_graph else unpacker.unpack_tar)(stream)
        except _Refusal as refusal:
            raise ValueError(*refusal.args) from None
        except Exception as error:  # `tarfile` and `zipfile` raise errors of many kinds for a damaged header.
            if isinstance(error, OSError) and error.errno not in _ARCHIVE_FAULTS:
                raise
            raise ValueError(f"'{archive}' is not a whole .tar.gz, .tar or .zip file: {error}") from None
        try:
            yield _model_in(unpacker.folder, archive)
        except _core.Error as error:
            code, message, origins = error.args
            error.args = code, message.replace(str(unpacker.folder), str(archive)), origins
            raise
