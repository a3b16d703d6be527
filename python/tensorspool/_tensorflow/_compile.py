import importlib

from .. import _core
from .._backend import Executable
from ._export import Source


def compile_source(source: Source, backend: str) -> Executable:
    try:
        return importlib.import_module(f"._{backend}", __package__).Executable(source)
    except _core.Error as error:
        raise source.places.translate_refusal(error) from None
