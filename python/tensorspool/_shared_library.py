"""Links a compiled model and the runtime into a shared library, and writes its C header."""

import os
import pathlib
import platform
import re
import shlex
import string
import subprocess
import tempfile

from . import _core

_PARTS = pathlib.Path(__file__).with_name("_lib")
_OWN_TARGET = f"{platform.machine()}-linux-gnu"
TARGETS = sorted({_OWN_TARGET, "aarch64-linux-gnu"})


def identifier(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")


def format_type(dtype: str, shape: list[int] | None) -> str:
    sizes = "..." if shape is None else ",".join("?" if size < 0 else str(size) for size in shape)
    return f"{dtype}[{sizes}]"


def _enumerators(prefix: str, endpoints: list[_core.Endpoint]) -> str:
    taken, lines = {"", "COUNT"}, []
    for position, endpoint in enumerate(endpoints):
        name = identifier(endpoint.key.removesuffix(":0")).upper()
        while name in taken:
            name = f"{name}_{position}".lstrip("_")
        taken.add(name)
        lines.append(f"  {prefix}_{name}, /* {format_type(endpoint.dtype, endpoint.shape)} */\n")
    return "".join(lines)


def _fill(template: str, **values: str) -> str:
    return string.Template((_PARTS / template).read_text()).substitute(values)


def _archives(target: str) -> list[pathlib.Path]:
    folder = _PARTS if target in ("", _OWN_TARGET) else _PARTS / target
    if not (folder / "libtensorspool_runtime.a").exists():
        raise RuntimeError(
            f"This build of tensorspool has no runtime for {target}. In a checkout, run `./dev aarch64`. "
            "With pip, add `-C cmake.define.TENSORSPOOL_AARCH64=ON`"
        )
    return sorted(folder.glob("*.a"))


def _link(folder: pathlib.Path, name: str, archives: list[pathlib.Path], target: str) -> None:
    command = [
        *shlex.split(os.environ.get("CXX", "c++" if target in ("", _OWN_TARGET) else f"{target}-g++")),
        *("-shared", "-fPIC", "-O1", "-s", "-pthread", "-o", f"lib{name}.so"),
        *("-x", "c", "exports.c", "-x", "none", "tables.cpp", "code.o"),
        *("-Wl,--start-group", *map(str, archives), "-Wl,--end-group,--wrap=stderr", "-ldl"),
        # The runtime's threads outlive a dlclose.
        f"-Wl,-soname,lib{name}.so,--gc-sections,--version-script,exports.map,-z,defs,-z,nodelete",
    ]
    try:
        subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    except FileNotFoundError:
        raise RuntimeError(f"Linking needs a C++ compiler, and there is no {command[0]}. Set CXX") from None
    except subprocess.CalledProcessError as error:
        raise RuntimeError(f"Linking failed:\n{error.stderr}") from None


def write_library(
    model: _core.Model, folder: pathlib.Path, name: str, cpu: str, target: str
) -> list[pathlib.Path]:
    """Returns the library and its header. With no `cpu` and no `target`, they are for this machine."""
    if not re.fullmatch(r"(?!tensorspool$)[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"The name must be a C identifier other than 'tensorspool', not {name!r}")
    archives = _archives(target)
    inputs, outputs = model.interface()
    header = _fill(
        "model.h.in",
        name=name,
        NAME=name.upper(),
        types=(_PARTS / "types.h").read_text(),
        inputs=_enumerators(f"{name.upper()}_INPUT", inputs),
        outputs=_enumerators(f"{name.upper()}_OUTPUT", outputs),
    )
    code, image, tables = model.compile(cpu, target)
    exported = re.findall(rf"\b({name}_\w+)\(", header)
    files = {
        f"{name}.h": header.encode(),
        "exports.c": _fill(
            "exports.c.in", name=name, cpu_features=" ".join(_core.cpu_features(cpu, target))
        ).encode(),
        "tables.cpp": _fill(
            "tables.cpp.in",
            declarations="".join(f"KernelTable {table}();\n" for table in tables),
            tables="".join(f"{table}, " for table in tables),
        ).encode(),
        "exports.map": f"{{ global: {'; '.join(exported)}; local: *; }};".encode(),
        "code.o": code,
        "image.bin": image,
        "input_names.bin": "".join(item.key.replace("\0", "") + "\0" for item in inputs).encode() + b"\0",
    }
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        work = pathlib.Path(temporary)
        for file, content in files.items():
            (work / file).write_bytes(content)
        _link(work, name, archives, target)
        return [(work / file).replace(folder / file) for file in (f"lib{name}.so", f"{name}.h")]
