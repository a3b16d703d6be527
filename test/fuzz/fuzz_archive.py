"""Unpacks any bytes as a model's archive. It may be refused, but nothing is written outside its folder."""

import gzip
import os
import pathlib
import sys
import tarfile
import tempfile

import atheris

with atheris.instrument_imports(include=["tensorspool._archives"]):
    from tensorspool import _archives

scratch = tempfile.TemporaryDirectory()
archive = pathlib.Path(scratch.name, "model").resolve()
tempfile.tempdir = str(archive.parent)
is_unpacking = False


def forbid_writing_outside(event, args):
    is_writing = event == "os.mkdir" or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR))
    if is_unpacking and is_writing:
        assert os.path.abspath(args[0]).startswith(f"{archive.parent}/tensorspool-"), args
    assert not (is_unpacking and event in ("os.link", "os.symlink")), args


def with_checksums(data):
    """No mutation of a tar file's header would get past them."""
    data = bytearray(data)
    for start in range(0, len(data) - tarfile.BLOCKSIZE + 1, tarfile.BLOCKSIZE):
        if data[start + 257 : start + 262] == b"ustar":
            checksum = tarfile.calc_chksums(bytes(data[start : start + tarfile.BLOCKSIZE]))[0]
            data[start + 148 : start + 156] = b"%06o\0 " % checksum
    return data


def unpack(data):
    global is_unpacking
    content = with_checksums(data)
    archive.write_bytes(gzip.compress(content, 1) if len(data) % 1024 == 512 else content)
    is_unpacking = True
    try:
        with _archives.unpacked(archive) as model:
            assert model.is_relative_to(archive.parent)
    except ValueError as error:
        assert str(archive) in str(error)
    finally:
        is_unpacking = False
    assert list(archive.parent.iterdir()) == [archive]


for kind in tarfile.TarInfo, tarfile.TarFile, _archives.zipfile.ZipFile, _archives.zipfile.ZipInfo:
    for member in vars(kind).values():
        if hasattr(function := getattr(member, "__func__", member), "__code__"):
            atheris.instrument_func(function)
sys.addaudithook(forbid_writing_outside)
atheris.Setup(sys.argv, unpack)
atheris.Fuzz()
